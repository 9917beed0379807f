//! The journal: for each session, a file for each edit that holds what the edit removed.

mod operation;
mod pack;
pub mod recall;
mod stash;

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use operation::{Companion, Fingerprint, Operation, Patch, Record};
pub use stash::Stash;
use vac_adapters::{OpenFile, Source, Span};

use crate::files::sorted_entries;
use crate::store::key;
use crate::{OrFail, Result, Vac};

pub const COMPLETE: &str = "op";
/// Written, but not known to have reached the log.
pub const PENDING: &str = "pending";

pub struct Journal {
    pub folder: PathBuf,
}

pub fn hash(source: &dyn Source, span: Span) -> io::Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    source.stream(span, &mut |bytes| {
        hasher.update(bytes);
        Ok(())
    })?;
    Ok(hasher.finalize())
}

pub fn root(vac: &Vac) -> PathBuf {
    vac.data.join("journal")
}

impl Journal {
    /// `identity` is a session's [`crate::store::Handle::identity`].
    pub fn of(vac: &Vac, identity: &Path) -> Self {
        Self { folder: root(vac).join(key(identity)) }
    }

    pub fn all(vac: &Vac) -> Result<Vec<Self>> {
        Ok(sorted_entries(&root(vac))?.into_iter().map(|folder| Self { folder }).collect())
    }

    pub fn key(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The files of the operations, oldest first.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let mut files = sorted_entries(&self.folder)?;
        files.retain(|path| path.extension().is_some_and(|state| state == COMPLETE || state == PENDING));
        Ok(files)
    }

    /// Where the next operation goes. The hash keeps apart those made on different machines.
    pub fn next_file(&self, before: &Fingerprint) -> Result<PathBuf> {
        let number = |path: &PathBuf| path.file_name()?.to_str()?.split('-').next()?.parse::<u32>().ok();
        let last = self.files()?.iter().filter_map(number).max().unwrap_or(0);
        Ok(self.folder.join(format!("{:06}-{}.{PENDING}", last + 1, &before.blake3[..8])))
    }

    /// The operations that have reached `log`, oldest first.
    pub fn operations(&self, log: &dyn Source) -> Result<Vec<Operation>> {
        let mut operations = Vec::new();
        for path in self.files()? {
            let is_pending = path.extension() == Some(PENDING.as_ref());
            match Operation::open(&path) {
                Err(error) if is_pending && error.kind() == io::ErrorKind::InvalidData => {}
                Ok(operation) if is_pending && operation.never_landed(log).or_fail("check", &path)? => {}
                other => operations.push(
                    other
                        .or_fail("read", &path)
                        .map_err(|error| error.hint("move that file away to use the rest of the journal"))?,
                ),
            }
        }
        Ok(operations)
    }
}

/// The operations that can still be undone, newest first.
pub fn undoable(operations: &[Operation]) -> impl Iterator<Item = &Operation> {
    let undone: HashSet<_> =
        operations.iter().filter_map(|operation| operation.record.undoes.clone()).collect();
    operations
        .iter()
        .rev()
        .filter(move |operation| operation.record.undoes.is_none() && !undone.contains(&operation.name()))
}

/// Whether vac wrote the backup at `path`, and the journal gives the same bytes again from `log`.
pub fn rebuilds(operations: &[Operation], mut log: Arc<dyn Source>, path: &Path) -> io::Result<bool> {
    let names_it =
        |operation: &Operation| operation.record.backup.as_deref().map(AsRef::as_ref) == path.file_name();
    let Some(made_by) = operations.iter().rposition(names_it) else { return Ok(false) };
    let (backup, expected) = (OpenFile::log(path)?, &operations[made_by].record.before);
    if backup.size() < expected.size {
        return Ok(false);
    }
    for operation in operations[made_by..].iter().rev() {
        if log.size() < operation.record.after.size {
            return Ok(false);
        }
        log = Arc::new(operation.reversed(log)?);
    }
    // A backup can be longer than recorded, by lines that arrived during the edit.
    Fingerprint::of(&backup)?.opens(log.as_ref())
}
