//! Which sessions are archived, and where.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entry, Manifest};
use crate::files::sorted_entries;
use crate::store::{Filter, Handle, pick};
use crate::{Category, Error, OrFail, Result, Vac, files, store, text};

/// What vac keeps of each archive that it writes, which may lie on a disk that is not always there.
#[derive(Serialize, Deserialize)]
struct Index<M> {
    /// Just a name, for one in vac's own folder.
    archive: PathBuf,
    size: u64,
    manifest: M,
}

const INDEX: &str = "index";

#[derive(Clone)]
pub struct Archived {
    pub archive: PathBuf,
    /// The archive is there, at the size that it was written with.
    pub reachable: bool,
    pub created: Timestamp,
    pub entry: Entry,
}

impl Archived {
    /// The sessions of one archive, be it vac's or the Python vac-cli's.
    pub fn all_in(vac: &Vac, archive: &Path) -> Result<Vec<Self>> {
        let manifest = Manifest::of(archive)
            .and_then(|manifest| manifest.map_or_else(|| super::flat::manifest(vac, archive), Ok));
        Ok(Self::from(archive, true, manifest.or_fail("read the archive", archive)?))
    }

    fn from(archive: &Path, reachable: bool, manifest: Manifest) -> Vec<Self> {
        let one = |entry| Self { archive: archive.into(), reachable, created: manifest.created, entry };
        manifest.sessions.into_iter().map(one).collect()
    }

    /// The newest version of each session. An older archive stands in only if it has the same files.
    pub fn latest(mut all: Vec<Self>) -> Vec<Self> {
        all.sort_by_cached_key(|one| {
            (one.entry.root.clone(), one.entry.log.clone(), std::cmp::Reverse(one.created))
        });
        all.dedup_by(|older, newest| {
            let is_same_session =
                (&older.entry.root, &older.entry.log) == (&newest.entry.root, &newest.entry.log);
            if is_same_session
                && !newest.reachable
                && older.reachable
                && older.entry.has_same_files(&newest.entry)
            {
                std::mem::swap(older, newest);
            }
            is_same_session
        });
        all
    }

    /// One id can have been in several projects. This gives the first.
    pub fn named<'a>(all: &'a [Self], name: &str) -> Result<Option<&'a Self>> {
        let mut ids = HashSet::new();
        pick(all.iter().filter(|one| ids.insert(&one.entry.id)).collect(), name, |one| {
            (&one.entry.id, one.archive.display().to_string())
        })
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
            let folder = super::folder(self.vac);
            let (mut sessions, mut errors, mut indexed) = (Vec::new(), Vec::new(), HashSet::new());
            let paths = sorted_entries(&folder).map_err(|error| errors.push(error)).unwrap_or_default();
            let of_kind =
                |kind: &'static str| paths.iter().filter(move |path| path.extension() == Some(kind.as_ref()));
            for path in of_kind(INDEX) {
                match fs::read(path)
                    .and_then(|json| Ok(serde_json::from_slice::<Index<Manifest>>(&json)?))
                    .or_fail("read", path)
                {
                    Ok(index) => {
                        let archive = folder.join(&index.archive);
                        let size = archive.metadata().ok().map(|metadata| metadata.len());
                        // An archive that is missing from vac's own folder was deleted on purpose.
                        if size.is_some() || index.archive.is_absolute() {
                            sessions.extend(Archived::from(
                                &archive,
                                size == Some(index.size),
                                index.manifest,
                            ));
                        }
                        indexed.insert(archive);
                    }
                    Err(error) => errors.push(error),
                }
            }
            for path in of_kind("gz").filter(|path| !indexed.contains(*path)) {
                match Manifest::of(path).or_fail("read", path) {
                    Ok(manifest) => sessions.extend(
                        manifest.into_iter().flat_map(|manifest| Archived::from(path, true, manifest)),
                    ),
                    Err(error) => errors.push(error),
                }
            }
            sessions.sort_by(|a, b| a.entry.id.cmp(&b.entry.id));
            (sessions, errors)
        })
    }

    /// Every version of every session, by id.
    pub fn sessions(&self) -> &[Archived] {
        &self.load().0
    }

    pub fn unreadable(&self) -> &[Error] {
        &self.load().1
    }

    /// The versions of a session that can be reached.
    pub fn versions(&self, handle: &Handle) -> impl Iterator<Item = &Archived> {
        let first = self.sessions().partition_point(|one| one.entry.id < handle.location.id);
        let versions = self.sessions()[first..].iter().take_while(|one| one.entry.id == handle.location.id);
        versions.filter(|one| one.reachable && handle.location.log.ends_with(&one.entry.log))
    }

    pub fn holds_log(&self, handle: &Handle, size: u64) -> bool {
        self.versions(handle).any(|one| one.entry.log_bytes() == size)
    }
}

fn index_of(vac: &Vac, archive: &Path) -> PathBuf {
    super::folder(vac).join(format!("{}-{}.{INDEX}", store::key(archive), vac.host.now.as_millisecond()))
}

/// A file that exists for as long as an archive of this run may. One outside vac's folder can be moved away.
pub(super) fn witness(vac: &Vac, archive: &Path) -> PathBuf {
    if archive.starts_with(super::folder(vac)) { archive.into() } else { index_of(vac, archive) }
}

pub(super) fn remember(vac: &Vac, archive: &Path, size: u64, manifest: &Manifest) -> Result<()> {
    let folder = super::folder(vac);
    let path = index_of(vac, archive);
    let index = Index { archive: archive.strip_prefix(&folder).unwrap_or(archive).into(), size, manifest };
    serde_json::to_vec(&index)
        .map_err(Into::into)
        .and_then(|json| files::replace(&path, &json))
        .or_fail("write", &path)
}

/// [`store::resolve`], with an error that says so if the session has been archived.
pub fn resolve<'a>(vac: &'a Vac, name: Option<&str>, filter: &Filter) -> Result<Handle<'a>> {
    store::resolve(vac, name, filter).map_err(|error| {
        name.filter(|_| error.category == Category::Unknown)
            .and_then(|name| whereabouts(vac, name))
            .unwrap_or(error)
    })
}

fn whereabouts(vac: &Vac, name: &str) -> Option<Error> {
    let all = Archived::latest(Catalog::new(vac).sessions().into());
    let found = Archived::named(&all, name).ok()??;
    let error =
        Error::failed(format!("session {} is archived, in {}", found.entry.id, found.archive.display()));
    Some(error.hint(format!(
        "bring it back with `{}`",
        text::command(["vac", "restore", &found.entry.id, "--apply"])
    )))
}
