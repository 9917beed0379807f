//! Errors that say what failed, and what to run next.

use std::fmt::{self, Display};
use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Failed,
    Usage,
    /// No session has that id.
    Unknown,
    /// The session is open, or may be.
    Open,
    /// Another session depends on it.
    Needed,
    /// The session changed between planning and writing.
    Changed,
    /// The result would be invalid.
    Refused,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub category: Category,
    pub message: String,
    pub hints: Vec<String>,
}

impl Error {
    pub fn new(category: Category, message: impl Into<String>) -> Self {
        Self { category, message: message.into(), hints: Vec::new() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Category::Failed, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Category::Usage, message)
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Whether a run over many sessions passes over this one, without having failed.
    pub fn is_skip(&self) -> bool {
        matches!(self.category, Category::Open | Category::Needed)
    }

    /// Adds that the failure left everything as it was.
    #[must_use]
    pub fn unchanged(mut self) -> Self {
        self.message += ". Nothing was changed";
        self
    }

    pub(crate) fn no_room(message: String) -> Self {
        Self::failed(message)
            .hint("free space with `vac gc --backups-older-than 0s --apply`; an edit frees it at once with --no-backup")
            .hint("or move sessions to another disk with `vac archive --older-than 7d --out FILE --apply`")
            .hint("or set VAC_HOME to a folder on another disk, for the journal and archives")
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub trait OrFail<T> {
    /// Words an I/O error as "cannot ACTION PATH: cause".
    fn or_fail(self, action: &str, path: &std::path::Path) -> Result<T>;
}

impl<T> OrFail<T> for io::Result<T> {
    fn or_fail(self, action: &str, path: &std::path::Path) -> Result<T> {
        self.map_err(|error| {
            let message = format!("cannot {action} {}: {error}", path.display());
            match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::no_room(message),
                _ => Error::failed(message),
            }
        })
    }
}
