//! The first member of an archive, which says what the rest are.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vac_adapters::note::Reference;

use crate::Vac;
use crate::journal::Fingerprint;
use crate::store::Filter;

pub const NAME: &str = "manifest.json";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 256 << 20;
/// Keeps every sum of sizes from overflowing.
const MAX_CONTENT_BYTES: u128 = 1 << 50;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    vac_archive: u32,
    pub created: Timestamp,
    pub sessions: Vec<Entry>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub tool: String,
    pub layout: String,
    pub id: String,
    pub title: Option<String>,
    pub cwd: Option<String>,
    pub updated: Option<Timestamp>,
    pub parent: Option<String>,
    pub context_tokens: u64,
    /// The store that it came from. The other paths are relative to that.
    pub root: String,
    pub log: String,
    pub files: Vec<Member>,
    pub folders: Vec<String>,
    /// Its own folder in the journal.
    pub journal_key: String,
    /// Its own operations, and those of other sessions that its stubs cite. Relative to the journal.
    pub journal: Vec<Member>,
    pub cites: BTreeSet<Reference>,
    #[serde(default)]
    pub bases: Vec<super::lineage::Inheritance>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    /// In the archive.
    pub name: String,
    pub path: String,
    pub mode: u32,
    #[serde(flatten)]
    pub content: Fingerprint,
}

impl Entry {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.content.size).sum()
    }

    pub fn log_bytes(&self) -> u64 {
        self.files.iter().find(|file| file.path == self.log).map_or(0, |file| file.content.size)
    }

    pub fn passes(&self, vac: &Vac, filter: &Filter) -> bool {
        let age = vac.host.now.duration_since(self.updated.unwrap_or_default()).unsigned_abs();
        filter.admits_parts(&self.tool, self.log_bytes(), age, self.cwd.as_deref())
    }

    pub fn has_same_files(&self, other: &Self) -> bool {
        self.files
            .iter()
            .map(|file| (&file.path, &file.content))
            .eq(other.files.iter().map(|file| (&file.path, &file.content)))
    }
}

impl Manifest {
    pub fn new(created: Timestamp, sessions: Vec<Entry>) -> Self {
        Self { vac_archive: VERSION, created, sessions }
    }

    /// Reads only the start of the archive. `None` for one that vac did not write.
    pub fn of(archive: &Path) -> io::Result<Option<Self>> {
        let mut manifest = None;
        super::for_each_member(archive, |name, member| {
            if name == NAME {
                manifest =
                    Some(serde_json::from_reader::<_, Self>(io::BufReader::new(member.take(MAX_BYTES)))?);
            }
            Ok(false)
        })?;
        match manifest {
            Some(manifest) if manifest.vac_archive != VERSION => {
                Err(io::Error::other("it was written by a later version of vac"))
            }
            Some(manifest) if manifest.content_bytes() > MAX_CONTENT_BYTES => {
                Err(io::Error::other("its manifest lists more than the limit of 1 PiB"))
            }
            manifest => Ok(manifest),
        }
    }

    fn content_bytes(&self) -> u128 {
        let members = self.sessions.iter().flat_map(|entry| entry.files.iter().chain(&entry.journal));
        members.map(|member| u128::from(member.content.size)).sum()
    }
}
