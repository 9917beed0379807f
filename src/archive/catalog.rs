//! Which sessions are archived, and where.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use jiff::Timestamp;

use super::{Entry, Manifest};
use crate::journal::{self, sorted_entries};
use crate::store::{Handle, pick};
use crate::write::files;
use crate::{Error, OrFail, Result, Vac, text};

/// A copy of the manifest of an archive that lies outside vac's folder, perhaps on a disk that is
/// not always there.
const ELSEWHERE: &str = "elsewhere";

#[derive(Clone)]
pub struct Archived {
    pub archive: PathBuf,
    pub created: Timestamp,
    pub entry: Entry,
}

impl Archived {
    /// The sessions of one archive, be it vac's or the Python vac-cli's.
    pub fn all_in(vac: &Vac, archive: &Path) -> Result<Vec<Self>> {
        let manifest = Manifest::of(archive)
            .and_then(|manifest| manifest.map_or_else(|| super::flat::manifest(vac, archive), Ok));
        Ok(Self::from(archive, manifest.or_fail("read the archive", archive)?))
    }

    fn from(archive: &Path, manifest: Manifest) -> Vec<Self> {
        manifest
            .sessions
            .into_iter()
            .map(|entry| Self { archive: archive.into(), created: manifest.created, entry })
            .collect()
    }

    /// The newest version of each session, in an archive that can be reached if there is one.
    pub fn latest(mut all: Vec<Self>) -> Vec<Self> {
        all.sort_by_cached_key(|one| {
            (
                one.entry.root.clone(),
                one.entry.log.clone(),
                std::cmp::Reverse((one.archive.exists(), one.created)),
            )
        });
        all.dedup_by(|a, b| (&a.entry.root, &a.entry.log) == (&b.entry.root, &b.entry.log));
        all
    }

    pub fn named<'a>(all: &'a [Self], name: &str) -> Result<Option<&'a Self>> {
        pick(all.iter().collect(), name, |one| (&one.entry.id, one.archive.display().to_string()))
    }
}

/// Reads the manifests when it is first asked.
pub struct Catalog<'a> {
    vac: &'a Vac,
    loaded: OnceLock<(Vec<Archived>, Vec<Error>)>,
}

impl<'a> Catalog<'a> {
    pub fn new(vac: &'a Vac) -> Self {
        Self { vac, loaded: OnceLock::new() }
    }

    fn load(&self) -> &(Vec<Archived>, Vec<Error>) {
        self.loaded.get_or_init(|| {
            let read = |path: &PathBuf| -> io::Result<Vec<Archived>> {
                if path.extension() == Some(ELSEWHERE.as_ref()) {
                    let (archive, manifest): (PathBuf, Manifest) = serde_json::from_slice(&fs::read(path)?)?;
                    return Ok(Archived::from(&archive, manifest));
                }
                let manifest =
                    if path.extension() == Some("gz".as_ref()) { Manifest::of(path)? } else { None };
                Ok(manifest.map(|manifest| Archived::from(path, manifest)).unwrap_or_default())
            };
            let results = match sorted_entries(&super::folder(self.vac)) {
                Ok(paths) => paths.iter().map(|path| read(path).or_fail("read", path)).collect(),
                Err(error) => vec![Err(error)],
            };
            let errors = results.iter().filter_map(|result| result.as_ref().err().cloned()).collect();
            (results.into_iter().flatten().flatten().collect(), errors)
        })
    }

    /// Every version of every session.
    pub fn sessions(&self) -> &[Archived] {
        &self.load().0
    }

    pub fn unreadable(&self) -> &[Error] {
        &self.load().1
    }

    /// The versions of a session that can be reached.
    pub fn versions(&self, handle: &Handle) -> impl Iterator<Item = &Entry> {
        let is_it = |one: &&Archived| {
            one.entry.id == handle.location.id
                && handle.location.log.ends_with(&one.entry.log)
                && one.archive.exists()
        };
        self.sessions().iter().filter(is_it).map(|one| &one.entry)
    }

    pub fn holds_log(&self, handle: &Handle, size: u64) -> bool {
        self.versions(handle).any(|entry| entry.log_bytes() == size)
    }
}

pub(super) fn remember(vac: &Vac, archive: &Path, manifest: &Manifest) -> Result<()> {
    let folder = super::folder(vac);
    if archive.parent() == Some(&folder) && archive.extension() == Some("gz".as_ref()) {
        return Ok(());
    }
    let note = folder.join(journal::key(archive)).with_extension(ELSEWHERE);
    serde_json::to_vec(&(archive, manifest))
        .map_err(Into::into)
        .and_then(|json| files::replace(&note, &json))
        .or_fail("write", &note)
}

/// The error for a session that is asked for but has been archived.
pub fn whereabouts(vac: &Vac, name: &str) -> Option<Error> {
    let all = Archived::latest(Catalog::new(vac).sessions().into());
    let found = Archived::named(&all, name).ok()??;
    let error =
        Error::failed(format!("session {} is archived, in {}", found.entry.id, found.archive.display()));
    Some(error.hint(format!(
        "bring it back with `{}`",
        text::command(["vac", "restore", &found.entry.id, "--apply"])
    )))
}
