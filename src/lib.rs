//! vac's library: reports, planners, the writer, the journal and archives.
//!
//! It prints nothing and reads no environment. Everything starts from a [`Vac`].

pub mod advice;
pub mod archive;
pub mod draft;
mod error;
pub mod files;
pub mod gc;
pub mod jev;
pub mod journal;
pub mod live;
pub mod messages;
pub mod plan;
pub mod rank;
pub mod report;
pub mod schedule;
pub mod settings;
pub mod setup;
pub mod store;
pub mod text;
mod vac;
pub mod write;

pub use error::{Category, Error, OrFail, Result};
pub use vac::{Progress, Vac};
pub use vac_adapters as adapters;
