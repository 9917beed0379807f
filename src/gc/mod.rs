//! `gc`: expires vac's own backups and undo data. It removes only what vac can show to be its own.

mod history;
mod leftovers;

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use history::old_backup_bytes;
use history::{expire, histories};
use leftovers::{leftovers, stale_advice, unfinished};
use rayon::prelude::*;
use serde::Serialize;
use vac_adapters::note::Reference;
use vac_adapters::{OpenFile, Source};

use crate::archive::{Catalog, contents};
use crate::journal::recall::{Citations, expired_file};
use crate::journal::{Journal, Operation};
use crate::lock::Lock;
use crate::store::{Handle, discover};
use crate::{Error, OrFail, Result, Vac, files};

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
