//! Finding removed content by its reference, and finding who cites it. Neither writes anything.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::io;
use std::path::PathBuf;

use rayon::prelude::*;
use vac_adapters::json::{Scanner, Value};
use vac_adapters::note::{CITATION_BYTES, Reference};
use vac_adapters::{Form, media};

use super::{Journal, Operation};
use crate::{Error, OrFail, Result, Vac};

pub enum Content {
    Text(String),
    Media(Vec<u8>),
}

/// Lists, a line each, the references whose content `gc` has removed.
pub fn expired_file(vac: &Vac) -> PathBuf {
    vac.data.join("expired")
}

/// Every operation that can be read, of every session.
pub fn all_operations(vac: &Vac) -> Result<Vec<Operation>> {
    let files = Journal::all(vac)?.iter().map(Journal::files).collect::<Result<Vec<_>>>()?.concat();
    Ok(files.par_iter().filter_map(|path| Operation::open(path).ok()).collect())
}

pub fn recall(vac: &Vac, reference: Reference) -> Result<Content> {
    let mut failure = None;
    for operation in all_operations(vac)? {
        let Some((recall, span)) = operation.recalls.iter().find(|(recall, _)| recall.reference == reference)
        else {
            continue;
        };
        match operation.read(*span).or_fail("read", &operation.path) {
            Ok(json) if Reference::of(&json) != reference => {
                failure = Some(Error::failed(format!("{} is damaged", operation.path.display())))
            }
            Ok(json) if recall.form == Form::Media => return Ok(Content::Media(media::decode(&json))),
            Ok(json) => {
                return Ok(Content::Text(
                    Scanner::default().scan(&json, 0).map(|json| readable(json.root())).unwrap_or_default(),
                ));
            }
            Err(error) => failure = Some(error),
        }
    }
    let has_expired = std::fs::read_to_string(expired_file(vac))
        .is_ok_and(|expired| expired.contains(&reference.to_string()));
    Err(failure.unwrap_or_else(|| match has_expired {
        true => Error::failed(format!("the content of {reference} has expired: `vac gc` removed it")),
        false => Error::failed(format!("nothing is stored as {reference} in {}", vac.data.display()))
            .hint("if the session was edited on another machine, bring it over with `vac archive` and `vac restore`"),
    }))
}

/// Shows the strings of an object with their line breaks, so that lines can be picked from them.
fn readable(value: Value) -> String {
    let plain =
        |value: Value| value.text().unwrap_or_else(|| String::from_utf8_lossy(value.raw())).into_owned();
    if !value.is_object() {
        return plain(value);
    }
    value.members().fold(String::new(), |mut text, (key, member)| {
        let member = plain(member);
        _ = writeln!(text, "{}:{}{member}", plain(key), if member.contains('\n') { "\n" } else { " " });
        text
    })
}

/// Collects the references in a stream of bytes.
#[derive(Default)]
pub struct Citations {
    pub found: BTreeSet<Reference>,
    tail: Vec<u8>,
}

impl Citations {
    pub fn feed(&mut self, bytes: &[u8]) -> io::Result<()> {
        // A citation can straddle two pieces.
        self.tail.extend(&bytes[..bytes.len().min(CITATION_BYTES)]);
        self.found.extend(Reference::cited_in(&self.tail).chain(Reference::cited_in(bytes)));
        self.tail = bytes[bytes.len().saturating_sub(CITATION_BYTES)..].into();
        Ok(())
    }
}
