//! `gc`: expires vac's own backups and undo data. It removes only what vac can show to be its own.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;
use serde::Serialize;
use vac_adapters::note::Reference;
use vac_adapters::{OpenFile, Source, TEMPORARY};

use crate::advice::state;
use crate::archive::{Catalog, contents};
use crate::files;
use crate::files::real_path;
use crate::journal::recall::{Citations, expired_file};
use crate::journal::{self, Journal, Operation, PENDING};
use crate::store::{Handle, discover, roots};
use crate::write::{Lock, recovery};
use crate::{Error, OrFail, Result, Vac};

#[derive(Clone, Copy)]
pub struct Policy {
    pub backups_older_than: Duration,
    pub undo_older_than: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Backup,
    Undo,
    /// Left by a run that was killed, or by the hooks of a session long out of use.
    Leftover,
}

#[derive(Serialize)]
pub struct Garbage {
    pub kind: Kind,
    pub path: String,
    pub bytes: u64,
    #[serde(skip)]
    file: PathBuf,
    #[serde(skip)]
    references: Vec<Reference>,
}

impl Garbage {
    fn new(kind: Kind, file: PathBuf) -> Self {
        let bytes = file.symlink_metadata().map_or(0, |metadata| metadata.len());
        Self { kind, path: file.to_string_lossy().into_owned(), bytes, file, references: Vec::new() }
    }

    fn undo(operation: &Operation) -> Self {
        Self {
            references: operation.recalls.iter().map(|(recall, _)| recall.reference).collect(),
            ..Self::new(Kind::Undo, operation.path.clone())
        }
    }
}

#[derive(Default)]
pub struct Collection {
    pub garbage: Vec<Garbage>,
    /// Backups that are due but that the journal cannot rebuild.
    pub kept: Vec<PathBuf>,
    pub failures: Vec<Error>,
}

/// One session's journal.
struct History {
    log: PathBuf,
    operations: Vec<Operation>,
}

impl History {
    /// `logs` knows where a session is now, which a restore may have changed.
    fn read(journal: &Journal, logs: &HashMap<String, PathBuf>, recover: bool) -> Result<Option<Self>> {
        let recorded = || {
            journal
                .files()
                .ok()?
                .iter()
                .rev()
                .find_map(|path| Some(Operation::open(path).ok()?.record.log.into()))
        };
        let Some(log) = logs.get(&journal.key()).cloned().or_else(recorded) else { return Ok(None) };
        if recover && journal.files()?.iter().any(|path| path.extension() == Some(PENDING.as_ref())) {
            recovery::recover(journal, &log)?;
        }
        let file = if log.try_exists().or_fail("read", &log)? {
            Some(OpenFile::log(&log).or_fail("read", &log)?)
        } else {
            None
        };
        let operations = journal.operations(file.as_ref().map_or(&Vec::new() as &dyn Source, |file| file))?;
        Ok(Some(Self { log, operations }))
    }

    /// Each backup that is still there, with the age of the operation that made it.
    fn backups(&self, vac: &Vac) -> HashMap<PathBuf, Duration> {
        let named = self.operations.iter().filter_map(|operation| {
            // The agent may have moved the log since.
            let name = operation.record.backup.as_ref()?;
            let places =
                [&self.log, Path::new(&operation.record.log)].map(|log| real_path(log).with_file_name(name));
            Some((places.into_iter().find(|path| path.exists())?, age(vac, operation)))
        });
        named.collect()
    }
}

fn age(vac: &Vac, operation: &Operation) -> Duration {
    vac.host.now.duration_since(operation.record.time).try_into().unwrap_or_default()
}

fn histories(
    vac: &Vac,
    sessions: &[Handle],
    recover: bool,
) -> Result<Vec<(Journal, Result<Option<History>>)>> {
    let journals = Journal::all(vac)?;
    let keyed = sessions
        .par_iter()
        .filter(|_| !journals.is_empty())
        .map(|handle| (crate::store::key(&handle.identity()), handle.location.log.clone()));
    let logs = keyed.collect();
    let read = |journal: Journal| {
        let history = History::read(&journal, &logs, recover);
        (journal, history)
    };
    Ok(journals.into_par_iter().map(read).collect())
}

/// For `doctor`.
pub fn old_backup_bytes(vac: &Vac) -> u64 {
    let histories =
        histories(vac, &[], false).into_iter().flatten().filter_map(|(_, history)| history.ok()?);
    let backups = histories.filter(|history| history.log.exists()).flat_map(|history| history.backups(vac));
    backups
        .filter(|(_, age)| *age >= vac.settings.backups_older_than)
        .filter_map(|(path, _)| Some(path.metadata().ok()?.len()))
        .sum()
}

pub fn run(vac: &Vac, policy: Policy, apply: bool) -> Result<Collection> {
    let _alone = (apply && vac.data.exists()).then(|| Lock::alone(vac)).transpose()?;
    let (inventory, catalog) = (discover(vac, None)?, Catalog::new(vac));
    let archived: HashSet<_> = catalog.sessions().iter().map(|one| &one.entry.journal_key).collect();
    let (mut collection, mut abandoned) = (Collection::default(), Vec::new());
    let histories = histories(vac, &inventory.sessions, apply)?;
    let expired: Vec<_> = histories
        .par_iter()
        .map(|(_, history)| history.as_ref().ok()?.as_ref().map(|history| expire(vac, history, policy)))
        .collect();
    for ((journal, history), expired) in histories.iter().zip(expired) {
        match (history, expired) {
            (Ok(Some(history)), Some(expired)) => {
                // A store that is not there at all may be on a disk that is not mounted.
                let is_gone = |operation: &&Operation| {
                    !history.log.exists() && Path::new(&operation.record.root).exists()
                };
                if !archived.contains(&journal.key()) && history.backups(vac).is_empty() {
                    abandoned.extend(history.operations.iter().filter(is_gone).filter(|operation| {
                        expired.garbage.iter().all(|other| other.file != operation.path)
                    }));
                }
                collection.garbage.extend(expired.garbage);
                collection.kept.extend(expired.kept);
            }
            (Err(error), _) => collection.failures.push(error.clone()),
            _ => collection.garbage.extend(unfinished(journal)),
        }
    }
    // What cannot be read may cite anything, so then everything stays.
    if !abandoned.is_empty()
        && inventory.unreadable.is_empty()
        && catalog.unreadable().is_empty()
        && let Some(cited) = citations(vac, &inventory.sessions, &abandoned, &catalog)
    {
        abandoned.retain(|operation| {
            operation.recalls.iter().all(|(recall, _)| !cited.contains(&recall.reference))
        });
        collection.garbage.extend(abandoned.into_iter().map(Garbage::undo));
    }
    collection.garbage.extend(leftovers(vac, &inventory.sessions).chain(stale_advice(vac)));
    collection.garbage.sort_by(|a, b| (a.kind, &a.path).cmp(&(b.kind, &b.path)));
    if apply {
        remove(vac, &mut collection)?;
    }
    Ok(collection)
}

fn expire(vac: &Vac, history: &History, policy: Policy) -> Collection {
    let mut expired = Collection::default();
    let is_expired = |age: Duration| policy.undo_older_than.is_some_and(|limit| age >= limit);
    // Once its operation is gone, nothing would show a backup to be vac's.
    for (backup, _) in history
        .backups(vac)
        .into_iter()
        .filter(|(_, age)| *age >= policy.backups_older_than || is_expired(*age))
    {
        match OpenFile::log(&history.log)
            .and_then(|log| journal::rebuilds(&history.operations, Arc::new(log), &backup))
        {
            Ok(true) => expired.garbage.push(Garbage::new(Kind::Backup, backup)),
            _ => expired.kept.push(backup),
        }
    }
    expired.garbage.extend(
        history.operations.iter().take_while(|operation| is_expired(age(vac, operation))).map(Garbage::undo),
    );
    expired
}

/// Patches that were cut short before their record was written.
fn unfinished(journal: &Journal) -> impl Iterator<Item = Garbage> {
    let is_torn = |path: &PathBuf| {
        Operation::open(path).is_err_and(|error| error.kind() == std::io::ErrorKind::InvalidData)
    };
    let pending =
        journal.files().into_iter().flatten().filter(|path| path.extension() == Some(PENDING.as_ref()));
    pending.filter(is_torn).map(|path| Garbage::new(Kind::Leftover, path))
}

/// All that any log or archive cites, also in the stores that `operations` were made in.
fn citations(
    vac: &Vac,
    sessions: &[Handle],
    operations: &[&Operation],
    catalog: &Catalog,
) -> Option<BTreeSet<Reference>> {
    let stores: HashSet<_> =
        operations.iter().map(|operation| (&operation.record.layout, &operation.record.root)).collect();
    let elsewhere = stores
        .into_iter()
        .filter_map(|(layout, root)| Some(vac.adapter(layout)?.discover(root.as_ref()).sessions))
        .flatten();
    // A subagent's transcript can cite too.
    let files: Vec<_> = sessions
        .par_iter()
        .map(|handle| contents(handle).ok().map(|found| found.files))
        .collect::<Option<_>>()?;
    let logs = files
        .into_iter()
        .flatten()
        .map(|(path, _)| path)
        .filter(|path| path.extension().is_some_and(|kind| kind == "jsonl" || kind == "zst"));
    let logs: HashSet<_> = elsewhere.map(|location| location.log).chain(logs).collect();
    let cited_in = |log: PathBuf| {
        let (file, mut citations) = (OpenFile::log(&log).ok()?, Citations::default());
        file.stream(file.whole(), &mut |bytes| citations.feed(bytes)).ok()?;
        Some(citations.found)
    };
    let in_logs: Vec<_> = logs.into_par_iter().map(cited_in).collect::<Option<_>>()?;
    Some(
        in_logs
            .into_iter()
            .flatten()
            .chain(catalog.sessions().iter().flat_map(|one| one.entry.cites.clone()))
            .collect(),
    )
}

fn leftovers(vac: &Vac, sessions: &[Handle]) -> impl Iterator<Item = Garbage> {
    let stores =
        vac.adapters.iter().flat_map(|adapter| roots(vac, adapter.as_ref())).chain([vac.data.clone()]);
    let stores: BTreeSet<_> = stores.map(|root| real_path(&root)).collect();
    // Links can put a log outside its store.
    let folders: BTreeSet<_> = sessions.iter().map(|handle| files::folder_of(&handle.location.log)).collect();
    let outside = folders
        .into_iter()
        .map(real_path)
        .filter(|folder| stores.iter().all(|store| !folder.starts_with(store)));
    let entries = outside.chain(stores.clone()).flat_map(walkdir::WalkDir::new).flatten();
    let is_ours = |name: &str| name.starts_with('.') && name.ends_with(TEMPORARY);
    let found: BTreeSet<_> = entries
        .filter(|entry| entry.file_type().is_file() && entry.file_name().to_str().is_some_and(is_ours))
        .map(walkdir::DirEntry::into_path)
        .collect();
    found.into_iter().map(|path| Garbage::new(Kind::Leftover, path))
}

fn stale_advice(vac: &Vac) -> impl Iterator<Item = Garbage> {
    let states = files::sorted_entries(&state::folder(vac)).unwrap_or_default().into_iter();
    let is_stale = |path: &PathBuf| {
        let age = vac_adapters::modified(path).map(|time| vac.host.now.duration_since(time).as_hours());
        path.extension() == Some("json".as_ref())
            && age.is_some_and(|hours| hours >= i64::from(state::LIFETIME_DAYS) * 24)
    };
    states.filter(is_stale).map(|path| Garbage::new(Kind::Leftover, path))
}

fn remove(vac: &Vac, collection: &mut Collection) -> Result<()> {
    collection.garbage.retain(|garbage| {
        files::remove_if_there(&garbage.file)
            .or_fail("remove", &garbage.file)
            .map_err(|error| collection.failures.push(error))
            .is_ok()
    });
    Journal::all(vac)?.iter().for_each(|journal| _ = fs::remove_dir(&journal.folder));
    let expired: String = collection
        .garbage
        .iter()
        .flat_map(|garbage| &garbage.references)
        .map(|reference| format!("{reference}\n"))
        .collect();
    if !expired.is_empty() {
        let path = expired_file(vac);
        fs::File::options()
            .append(true)
            .create(true)
            .open(&path)
            .and_then(|mut file| file.write_all(expired.as_bytes()))
            .or_fail("write", &path)?;
    }
    Ok(())
}
