//! The end of an operation: run by the writer, and again by whoever finds one that was cut short.

use std::path::{Path, PathBuf};
use std::{fs, io};

use vac_adapters::{OpenFile, TEMPORARY};

use crate::files::real_path;
use crate::journal::{COMPLETE, Journal, Operation, PENDING};
use crate::{OrFail, Result, files, store};

/// Where the next log and the next backup wait. The names are fixed, so a later run finds them.
pub struct Staging {
    pub log: PathBuf,
    pub backup: PathBuf,
}

impl Staging {
    pub fn of(journal: &Journal, log: &Path) -> Self {
        let named = |what| {
            real_path(log).with_file_name(format!(".{}.{what}{TEMPORARY}", store::key(&journal.folder)))
        };
        Self { log: named("log"), backup: named("bak") }
    }

    fn clear(&self) -> io::Result<()> {
        files::remove_if_there(&self.log).and(files::remove_if_there(&self.backup))
    }
}

/// Does what follows the rename of the log. Doing it twice does no harm.
pub fn complete(operation: &Operation, journal: &Journal, log: &Path) -> io::Result<()> {
    for file in operation.companions()? {
        let path = log.with_file_name(&file.name);
        let current = fs::read(&path).ok();
        if current == file.before || (current.is_none() && operation.record.created.is_some()) {
            file.after
                .map_or_else(|| files::remove_if_there(&path), |content| files::replace(&path, &content))?;
        }
    }
    let staged = Staging::of(journal, log).backup;
    if let Some(name) = operation.record.backup.as_ref().filter(|_| staged.exists()) {
        fs::rename(&staged, staged.with_file_name(name))?;
    }
    fs::rename(&operation.path, operation.path.with_extension(COMPLETE))
}

/// Finishes or takes back what a run left half done. The caller holds the session's lock.
/// Says whether there was anything.
pub fn recover(journal: &Journal, log: &Path) -> Result<bool> {
    let mut found = false;
    for path in journal.files()?.iter().filter(|path| path.extension() == Some(PENDING.as_ref())) {
        let settle = || match (Operation::open(path), OpenFile::log(log)) {
            // The log is renamed only once this file is whole.
            (Err(error), _) if error.kind() == io::ErrorKind::InvalidData => fs::remove_file(path),
            (Ok(operation), Err(error)) if error.kind() == io::ErrorKind::NotFound => {
                abandon(&operation, journal, log)
            }
            (Ok(operation), Ok(current))
                if operation.record.created.is_none() && operation.never_landed(&current)? =>
            {
                fs::remove_file(path)
            }
            (Ok(operation), Ok(_)) => complete(&operation, journal, log),
            (Err(error), _) | (_, Err(error)) => Err(error),
        };
        settle().or_fail("recover", path)?;
        found = true;
    }
    Staging::of(journal, log).clear().or_fail("clean up beside", log)?;
    _ = fs::remove_dir(&journal.folder);
    Ok(found)
}

/// A copy that never appeared takes its side files along. Any other log has since been removed,
/// and its stubs may live on elsewhere.
fn abandon(operation: &Operation, journal: &Journal, log: &Path) -> io::Result<()> {
    let staging = Staging::of(journal, log);
    let Some(side_files) = operation.record.created.as_ref().filter(|_| staging.log.exists()) else {
        return fs::rename(&operation.path, operation.path.with_extension(COMPLETE));
    };
    for path in side_files.iter().map(Path::new).filter(|path| path.exists()) {
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
    }
    staging.clear()?;
    _ = fs::remove_dir(files::folder_of(log));
    fs::remove_file(&operation.path)
}
