//! The texts that vac leaves in a log, and the references in them.

use std::fmt;
use std::str::FromStr;

use memchr::memmem;
use serde::{Deserialize, Serialize};

const OPENING: &str = "[vac ";
const STUB_OPENING: &str = "[vac cut ";
const RECALL: &str = "vac recall ";
const REFERENCE_DIGITS: usize = 12;

pub(crate) const NO_RESULT: &str = "found no result for this call; it may or may not have taken effect";
pub(crate) const NO_CALL: &str = "kept this result of a tool call that the log has lost";

/// The most that a stub adds to the opening that it keeps.
pub const STUB_BYTES: u64 = 56;
/// The usual length of a note that stands for an image.
pub const MEDIA_NOTE_BYTES: u64 = 120;
/// The longest that a reference is, with the words that mark it.
pub const CITATION_BYTES: usize = RECALL.len() + REFERENCE_DIGITS;

/// A short hash of removed content. It names no session, so it holds in copies and forks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Reference(u64);

impl Reference {
    pub fn of(content: &[u8]) -> Self {
        let hash = blake3::hash(content);
        let bytes = &hash.as_bytes()[..REFERENCE_DIGITS / 2];
        Self(bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Every reference that `bytes` cite.
    pub fn cited_in(bytes: &[u8]) -> impl Iterator<Item = Self> {
        memmem::find_iter(bytes, RECALL).filter_map(|at| {
            str::from_utf8(bytes.get(at + RECALL.len()..at + CITATION_BYTES)?).ok()?.parse().ok()
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:0REFERENCE_DIGITS$x}", self.0)
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == REFERENCE_DIGITS);
        number
            .map(Self)
            .ok_or_else(|| format!("a reference is {REFERENCE_DIGITS} hex digits, as in the stub"))
    }
}

impl TryFrom<String> for Reference {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Reference> for String {
    fn from(reference: Reference) -> Self {
        reference.to_string()
    }
}

/// The first `keep` characters of `text`, and how to get the rest.
pub fn stub(text: &str, keep: usize, reference: Reference) -> String {
    let (opening, rest) = text.split_at(text.char_indices().nth(keep).map_or(text.len(), |(at, _)| at));
    let gap = if opening.is_empty() { "" } else { "… " };
    format!("{opening}{gap}{STUB_OPENING}{} chars: {RECALL}{reference}]", rest.chars().count())
}

pub fn removed_media(what: &str, source: Option<&str>, reference: Reference) -> String {
    let source = source.map(|path| format!(" (source: {path})")).unwrap_or_default();
    plain(&format!("removed {what}{source}: {RECALL}{reference}"))
}

/// A note that says `what` vac did or found.
pub fn plain(what: &str) -> String {
    format!("{OPENING}{what}]")
}

pub(crate) fn is_note(text: &[u8]) -> bool {
    text.starts_with(OPENING.as_bytes()) && text.ends_with(b"]")
}

pub(crate) fn is_stub(text: &[u8]) -> bool {
    let tail = &text[text.len().saturating_sub(STUB_BYTES as usize)..];
    tail.ends_with(b"]") && memmem::find(tail, STUB_OPENING.as_bytes()).is_some()
}
