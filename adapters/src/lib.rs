//! Reads the session logs of coding agents into one model, and turns edits into byte splices.
//!
//! Only this crate knows a format. A new agent is a module that implements [`Adapter`] and a line
//! in [`all`].

mod adapter;
pub mod calls;
mod claude;
mod context;
mod fault;
mod host;
pub mod integration;
pub mod intent;
pub mod json;
mod kiro;
pub mod lines;
pub mod media;
mod model;
pub mod note;
mod processes;
mod rewrite;
mod salvage;
mod source;

pub use adapter::{Adapter, Beside, Discovery, Fork, Openness, Target, modified};
pub use calls::{Call, Purpose};
pub use context::{BYTES_PER_TOKEN, Context};
pub use fault::{Code, Fault, Severity, counted};
pub use host::Host;
pub use intent::{Intent, Keep, Picture};
pub use model::{Bulk, BulkKind, Echo, Item, ItemId, Kind, Location, Pending, Reach, Refusal, Session, key};
pub use processes::Processes;
pub use rewrite::{FileChange, Form, Recallable, Rewrite, Splice};
pub use source::{OpenFile, Source, Span};

/// Every format that vac knows.
pub fn all() -> Vec<Box<dyn Adapter>> {
    vec![Box::new(claude::Claude::default()), Box::new(kiro::Flat), Box::new(kiro::Directory)]
}

/// How the name of every temporary file of vac's ends. No agent loads such a file.
pub const TEMPORARY: &str = ".vac-tmp";
