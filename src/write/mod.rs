//! The one writer. At every instant a log is wholly old or wholly new, and a new log never
//! appears before the patch that reverses it is on disk. `docs/safety.md` gives the order.

pub mod files;
mod lock;
pub mod recovery;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use vac_adapters::{OpenFile, Openness, Source, Span};

pub use lock::Lock;
use recovery::Staging;

use crate::journal::{self, Fingerprint, Journal, Operation, Patch};
use crate::plan::Plan;
use crate::store::{Handle, real_path};
use crate::{Category, Error, OrFail, Result, Vac};

/// How long a forced edit waits for a line that the client had begun to write.
const LATE_LINE_WAIT: Duration = Duration::from_millis(50);

/// Each is reported once it is done. They come in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Locked,
    Staged,
    Verified,
    Synced,
    BackedUp,
    Renamed,
    Completed,
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub backup: bool,
    /// An error from it stops the writer there.
    pub on_step: &'a (dyn Fn(Step) -> io::Result<()> + Sync),
}

impl Options<'_> {
    pub fn new(backup: bool) -> Self {
        Self { backup, on_step: &|_| Ok(()) }
    }
}

/// What an edit does to the disk.
#[derive(Default)]
pub struct Receipt {
    pub undo_bytes: u64,
    pub backup: Option<PathBuf>,
    /// Net of the backup and the undo data.
    pub disk_change: i64,
    /// Written by the client during the edit, and carried over.
    pub late_bytes: u64,
}

pub fn refuse_open(handle: &Handle, openness: &Openness) -> Result<()> {
    let (state, evidence) = match openness {
        Openness::Closed => return Ok(()),
        Openness::Open(evidence) => ("is open", evidence),
        Openness::Unknown(evidence) => ("may be open", evidence),
    };
    let error =
        Error::new(Category::Open, format!("session {} {state}: {evidence}", handle.location.id)).unchanged();
    Err(error
        .hint("close it first, or add --copy to write the result as a new session")
        .hint("--force edits it anyway"))
}

/// The receipt that [`apply`] would give.
pub fn preview(vac: &Vac, plan: &Plan, options: Options) -> Result<Receipt> {
    let job = Job::new(vac, plan, options);
    let size = Patch::write(io::sink(), &plan.draft, &plan.companions)
        .and_then(|patch| patch.finish(plan.record.clone()));
    Ok(job.receipt(size.or_fail("read", &job.log)?, job.backup_path()))
}

pub fn apply(vac: &Vac, plan: &Plan, options: Options) -> Result<Receipt> {
    let job = Job::new(vac, plan, options);
    let prepare = || {
        // The patch is compressed, so this much is the least that it takes.
        files::check_room([
            (job.log.as_path(), job.new_bytes()),
            (&job.journal.folder, plan.draft.removed_bytes() / 16),
        ])?;
        let locks = (Lock::writing(vac)?, Lock::session(vac, &job.log)?);
        // Finishing an earlier run can change the files that this plan was made from.
        if recovery::recover(&job.journal, job.named_log())? { Err(changed(&job.log)) } else { Ok(locks) }
    };
    let _locks = prepare().map_err(Error::unchanged)?;
    let result = job.write();
    if result.is_err() {
        _ = recovery::recover(&job.journal, job.named_log());
    }
    result
}

struct Job<'a> {
    vac: &'a Vac,
    plan: &'a Plan<'a>,
    options: Options<'a>,
    /// With links resolved.
    log: PathBuf,
    journal: Journal,
    staging: Staging,
}

impl<'a> Job<'a> {
    fn new(vac: &'a Vac, plan: &'a Plan, options: Options<'a>) -> Self {
        let log = real_path(&plan.target().location.log);
        let journal = Journal::of(vac, &log);
        Self { vac, plan, options, staging: Staging::of(&journal, &log), log, journal }
    }

    fn named_log(&self) -> &Path {
        &self.plan.target().location.log
    }

    fn replaces_log(&self) -> bool {
        self.plan.copy.is_none() && !self.plan.draft.is_unchanged()
    }

    fn writes_log(&self) -> bool {
        self.plan.copy.is_some() || self.replaces_log()
    }

    /// The files of a copy, apart from its log and metadata, from and to.
    fn side_files(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        self.plan.copy.iter().flat_map(|copy| &copy.side_files).flat_map(|(from, to)| {
            let entries =
                walkdir::WalkDir::new(from).into_iter().flatten().filter(|entry| entry.file_type().is_file());
            entries.filter_map(move |entry| {
                Some((
                    entry.path().to_owned(),
                    to.iter().chain(entry.path().strip_prefix(from).ok()?).collect(),
                ))
            })
        })
    }

    fn new_bytes(&self) -> u64 {
        let side_bytes: u64 =
            self.side_files().filter_map(|(from, _)| Some(from.metadata().ok()?.len())).sum();
        side_bytes + if self.writes_log() { self.plan.draft.size() } else { 0 }
    }

    /// `<log>.bak`, unless that is someone else's or the only copy of something.
    fn backup_path(&self) -> Option<PathBuf> {
        if !self.options.backup || !self.replaces_log() {
            return None;
        }
        let operations = self.journal.operations(self.plan.original.as_ref()).unwrap_or_default();
        let is_free = |path: &PathBuf| {
            path.symlink_metadata().is_err()
                || journal::rebuilds(&operations, self.plan.original.clone(), path).unwrap_or(false)
        };
        backup_names(&self.log).find(is_free)
    }

    fn receipt(&self, undo_bytes: u64, backup: Option<PathBuf>) -> Receipt {
        let freed = match &backup {
            Some(path) => path.metadata().map_or(0, |replaced| replaced.len()),
            None if self.replaces_log() => self.plan.original.size(),
            None => 0,
        };
        let size = |content: &Option<Vec<u8>>| content.as_ref().map_or(0, |content| content.len() as i64);
        let existed = i64::from(self.plan.copy.is_none());
        let beside: i64 =
            self.plan.companions.iter().map(|file| size(&file.after) - existed * size(&file.before)).sum();
        Receipt {
            undo_bytes,
            backup,
            disk_change: (self.new_bytes() + undo_bytes) as i64 + beside - freed as i64,
            late_bytes: 0,
        }
    }

    fn write(&self) -> Result<Receipt> {
        let (operation, staged, mut receipt, held) = self.stage().map_err(Error::unchanged)?;
        let finish = || {
            if let Some(staged) = &staged {
                files::sync_folder_of(&self.log)?;
                (self.options.on_step)(Step::Renamed)?;
                if self.plan.forced {
                    std::thread::sleep(LATE_LINE_WAIT);
                }
                receipt.late_bytes += self.carry_over(receipt.late_bytes, staged)?;
            }
            drop(held);
            recovery::complete(&operation, &self.journal, self.named_log())?;
            (self.options.on_step)(Step::Completed)
        };
        let hint = format!(
            "the edit itself is in place; `{}` reverses it",
            self.plan.target().command("undo", &["--apply"])
        );
        finish().or_fail("finish the edit of", &self.log).map_err(|error| error.hint(hint))?;
        Ok(receipt)
    }

    /// Everything up to and including the rename.
    fn stage(&self) -> Result<(Operation, Option<File>, Receipt, Option<tempfile::TempPath>)> {
        let (plan, log) = (self.plan, &self.log);
        let step = |step| (self.options.on_step)(step).or_fail("write", log);
        let held = match plan.copy {
            None => {
                plan.source.adapter.hold(&plan.source.location, self.vac.host.now).or_fail("lock", log)?
            }
            Some(_) => None,
        };
        self.check_untouched()?;
        step(Step::Locked)?;

        let backup = self.backup_path();
        let pending = self.journal.next_file(&plan.record.before)?;
        let pack = files::create_folder(&self.journal.folder)
            .and_then(|()| files::create_new(&pending))
            .or_fail("create", &pending)?;
        let (staged, patch) =
            rayon::join(|| self.write_log(), || Patch::write(&pack, &plan.draft, &plan.companions));
        let (staged, after) = staged.or_fail("write beside", log)?;
        let mut record = plan.record.clone();
        record.after = after;
        record.backup =
            backup.as_ref().and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned()));
        record.created = plan
            .copy
            .as_ref()
            .map(|copy| copy.side_files.iter().map(|(_, to)| to.to_string_lossy().into_owned()).collect());
        let undo_bytes = patch.and_then(|patch| patch.finish(record)).or_fail("write", &pending)?;
        step(Step::Staged)?;

        let operation = Operation::open(&pending).or_fail("read", &pending)?;
        let sync = || {
            staged
                .iter()
                .chain([&pack])
                .try_for_each(File::sync_all)
                .and_then(|()| files::sync_folder_of(&pending))
        };
        let (verified, synced) = rayon::join(|| self.verify(&operation), sync);
        verified?;
        step(Step::Verified)?;
        synced.or_fail("sync", log)?;
        step(Step::Synced)?;

        let mut receipt = self.receipt(undo_bytes, backup);
        if receipt.backup.is_some() {
            fs::hard_link(log, &self.staging.backup)
                .or_else(|_| copy_file(log, &self.staging.backup))
                .or_fail("back up", log)?;
        }
        self.side_files().try_for_each(|(from, to)| copy_file(&from, &to).or_fail("copy", &from))?;
        step(Step::BackedUp)?;

        self.check_untouched()?;
        if let Some(staged) = &staged {
            receipt.late_bytes = self.carry_over(0, staged).or_fail("write beside", log)?;
            fs::rename(&self.staging.log, log).or_fail("replace", log)?;
        }
        Ok((operation, staged, receipt, held))
    }

    /// Whether the log is still the one that was planned on, and still closed.
    fn check_untouched(&self) -> Result<()> {
        let plan = self.plan;
        if plan.copy.is_some() {
            return Ok(());
        }
        let (was, is) = (&plan.original.metadata, self.log.metadata().or_fail("read", &self.log)?);
        let is_same = was.len() == is.len() && was.modified().ok() == is.modified().ok();
        if (was.dev(), was.ino()) != (is.dev(), is.ino())
            || !(is_same || (plan.forced && is.len() > was.len()))
        {
            return Err(changed(&self.log));
        }
        if self.vac.processes.hold_open(&is) {
            let message = format!(
                "a process holds {} open for writing, and would lose what it writes next",
                self.log.display()
            );
            return Err(Error::new(Category::Open, message)
                .hint("close it first, or add --copy to write the result as a new session"));
        }
        match plan.source.openness(self.vac, &plan.result) {
            Openness::Open(evidence) if !plan.forced => {
                Err(Error::new(Category::Open, format!("the session has just been opened: {evidence}")))
            }
            _ => Ok(()),
        }
    }

    fn write_log(&self) -> io::Result<(Option<File>, Fingerprint)> {
        let (plan, draft) = (self.plan, &self.plan.draft);
        if !self.writes_log() {
            return Ok((None, plan.record.before.clone()));
        }
        files::create_folder(files::folder_of(&self.log))?;
        let (mut file, mut hasher) = (files::create_new(&self.staging.log)?, blake3::Hasher::new());
        draft.stream(draft.whole(), &mut |bytes| {
            hasher.update(bytes);
            file.write_all(bytes)
        })?;
        files::take_over(&file, &plan.original.metadata)?;
        if plan.copy.is_some() {
            file.set_modified(plan.source.adapter.fresh_mtime(self.vac.host.system_time()))?;
        }
        Ok((Some(file), Fingerprint::new(draft.size(), hasher.finalize())))
    }

    /// Reads back the new log and the patch: together they must give the bytes that were planned on.
    fn verify(&self, operation: &Operation) -> Result<()> {
        let written = OpenFile::open(if self.writes_log() { &self.staging.log } else { &self.log });
        let rebuilt = written
            .and_then(|written| operation.record.before.opens(&operation.reversed(Arc::new(written))?));
        if rebuilt.or_fail("verify the edit of", &self.log)? { Ok(()) } else { Err(changed(&self.log)) }
    }

    /// Appends to the new log what the old one has gained, beyond the `done` bytes already carried.
    fn carry_over(&self, done: u64, staged: &File) -> io::Result<u64> {
        let old = &self.plan.original;
        let late = Span::from([old.size() + done, old.file.metadata()?.len()]);
        if late.is_empty() || self.plan.copy.is_some() {
            return Ok(0);
        }
        // The client may be appending to the new log by now.
        let mut new = File::options().append(true).open(if self.staging.log.exists() {
            &self.staging.log
        } else {
            &self.log
        })?;
        new.write_all(&old.read(late)?)?;
        if !self.staging.log.exists() {
            staged.sync_all()?;
        }
        Ok(late.len())
    }
}

/// The names that a backup of `log` can take, in order of preference.
pub fn backup_names(log: &Path) -> impl Iterator<Item = PathBuf> {
    (0..).map(|number| {
        let mut name = log.as_os_str().to_owned();
        name.push(if number == 0 { ".bak".into() } else { format!(".bak.{number}") });
        name.into()
    })
}

fn changed(log: &Path) -> Error {
    Error::new(Category::Changed, format!("{} changed while it was being edited", log.display()))
        .hint("run the command again")
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    files::create_folder(files::folder_of(to))?;
    fs::copy(from, to)?;
    File::open(to)?.sync_all()
}
