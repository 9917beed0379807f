//! Each session's journal and backups, and which of them have had their time.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;
use vac_adapters::{OpenFile, Source};

use super::{Collection, Garbage, Kind, Policy};
use crate::files::real_path;
use crate::journal::{self, Journal, Operation, PENDING};
use crate::store::Handle;
use crate::write::recovery;
use crate::{OrFail, Result, Vac};

/// One session's journal.
pub(super) struct History {
    pub log: PathBuf,
    pub operations: Vec<Operation>,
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
    pub(super) fn backups(&self, vac: &Vac) -> HashMap<PathBuf, Duration> {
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

pub(super) fn histories(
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

pub(super) fn expire(vac: &Vac, history: &History, policy: Policy) -> Collection {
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
