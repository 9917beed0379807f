//! A recurring archive and gc, run by the system's own scheduler.

mod schedulers;
mod units;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
pub use schedulers::{Change, Scheduler};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use units::Interval;

use crate::archive::{create, select};
use crate::lock::Lock;
use crate::store::{Filter, roots};
use crate::text::DAY;
use crate::{Error, OrFail, Result, Vac, files, gc, settings, text};

const AGE_WITHOUT_RETENTION: Duration = Duration::from_secs(60 * DAY.as_secs());
/// For runs that are missed while the machine is off.
const SLACK: Duration = Duration::from_secs(8 * DAY.as_secs());

#[derive(Clone, Serialize, Deserialize)]
pub struct Schedule {
    pub version: u32,
    pub scheduler: Scheduler,
    pub every: Interval,
    pub older_than_seconds: u64,
    pub installed: Timestamp,
    pub program: String,
    /// With the environment that it needs, since a scheduler gives it next to none.
    pub command: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub time: Timestamp,
    pub archived: usize,
    pub archive: Option<String>,
    pub disk_change_bytes: i64,
    pub errors: Vec<String>,
}

fn schedule_file(vac: &Vac) -> PathBuf {
    vac.data.join("schedule.json")
}

fn run_file(vac: &Vac) -> PathBuf {
    vac.data.join("last-run.json")
}

fn load<T: DeserializeOwned>(path: PathBuf) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn save(path: PathBuf, value: &impl Serialize) -> Result<()> {
    serde_json::to_vec_pretty(value)
        .map_err(Into::into)
        .and_then(|json| files::replace(&path, &json))
        .or_fail("write", &path)
}

pub fn installed(vac: &Vac) -> Option<Schedule> {
    load(schedule_file(vac))
}

pub fn last_run(vac: &Vac) -> Option<Run> {
    load(run_file(vac))
}

/// The agent that deletes its sessions soonest, and at what age.
pub fn shortest_retention(vac: &Vac) -> Option<(&'static str, Duration)> {
    let stores = vac
        .adapters
        .iter()
        .flat_map(|adapter| roots(vac, adapter.as_ref()).into_iter().map(move |root| (adapter, root)));
    stores
        .filter_map(|(adapter, root)| Some((adapter.tool(), adapter.retention(&root)?)))
        .min_by_key(|(_, age)| *age)
}

/// Says so if the agents would delete sessions before they are `older_than` and a run takes them.
pub fn retention_warning(vac: &Vac, older_than: Duration, every: Duration) -> Option<String> {
    let (tool, retention) =
        shortest_retention(vac).filter(|(_, retention)| older_than + every >= *retention)?;
    Some(format!(
        "{tool} deletes sessions after {} by its own retention setting, so archiving at {} comes too late for them. Choose a lower age, or raise that setting.",
        text::duration(retention),
        text::duration(older_than),
    ))
}

/// An age at which a run takes a session before any agent deletes it.
pub fn default_age(vac: &Vac, every: Interval) -> Result<Duration> {
    let Some((tool, retention)) = shortest_retention(vac) else { return Ok(AGE_WITHOUT_RETENTION) };
    let room = retention.saturating_sub(every.duration());
    let days = room.saturating_sub(SLACK).max(room / 2).min(AGE_WITHOUT_RETENTION).as_secs() / DAY.as_secs();
    if days == 0 {
        let (retention, every) = (text::spelled(retention), text::spelled(every.duration()));
        let error = Error::usage(format!(
            "{tool} deletes sessions after {retention}, which leaves a run every {every} no time to archive them"
        ));
        return Err(
            error.hint("shorten --every, raise that retention setting, or choose the age with --older-than")
        );
    }
    Ok(DAY * days as u32)
}

impl Schedule {
    pub fn new(
        vac: &Vac,
        scheduler: Scheduler,
        program: String,
        every: Interval,
        older_than: Duration,
    ) -> Result<Self> {
        let paths = ["VAC_HOME", "VAC_CONFIG", "XDG_DATA_HOME", "XDG_CONFIG_HOME"]
            .into_iter()
            .chain(vac.adapters.iter().flat_map(|adapter| adapter.variables().iter().copied()));
        let paths = paths
            .filter_map(|name| Some((name, vac.host.path(name)?)))
            .chain([("HOME", vac.host.home.clone())]);
        let settings =
            vac.settings.entries.iter().filter(|entry| entry.source == settings::variable(entry.key));
        let mut command = vec!["/usr/bin/env".to_owned()];
        command.extend(paths.map(|(name, path)| format!("{name}={}", path.display())));
        command.extend(settings.map(|entry| format!("{}={}", entry.source, entry.value)));
        command.extend(
            ["nice", &program, "schedule", "--run", "--older-than", &text::duration(older_than), "--apply"]
                .map(String::from),
        );
        if let Some(word) = command
            .iter()
            .find(|word| word.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER))
        {
            return Err(Error::failed(format!(
                "a scheduler cannot be given {word:?}, which holds a control character or is not UTF-8"
            )));
        }
        Ok(Self {
            version: 1,
            scheduler,
            every,
            older_than_seconds: older_than.as_secs(),
            installed: vac.host.now,
            program,
            command,
        })
    }

    pub fn older_than(&self) -> Duration {
        Duration::from_secs(self.older_than_seconds)
    }

    /// Takes out a schedule that another scheduler runs, so that there is only ever one.
    pub fn changes(&self, vac: &Vac) -> Result<Vec<Change>> {
        let other = installed(vac).filter(|old| old.scheduler != self.scheduler);
        let removal = other.map(|old| old.scheduler.removal(&vac.host)).transpose()?.unwrap_or_default();
        Ok(removal.into_iter().chain(self.scheduler.installation(&vac.host, self)?).collect())
    }
}

/// Makes `changes`, after which `schedule` is the one installed.
pub fn commit(vac: &Vac, changes: &[Change], schedule: Option<&Schedule>) -> Result<()> {
    if schedule.is_some() {
        files::check_room([(vac.data.as_path(), 0), (vac.host.home.as_path(), 0)])
            .map_err(Error::unchanged)?;
    }
    schedulers::apply(&vac.host, changes)?;
    match schedule {
        Some(schedule) => save(schedule_file(vac), schedule),
        None => files::remove_if_there(&schedule_file(vac)).or_fail("remove", &schedule_file(vac)),
    }
}

/// One scheduled run. `None` if the one before is still going.
pub fn run(vac: &Vac, older_than: Duration) -> Result<Option<Run>> {
    let Some(_only) = Lock::try_named(vac, "schedule")? else { return Ok(None) };
    let run = collect_and_archive(vac, older_than, true);
    save(run_file(vac), &run)?;
    Ok(Some(run))
}

pub fn preview_run(vac: &Vac, older_than: Duration) -> Run {
    collect_and_archive(vac, older_than, false)
}

fn collect_and_archive(vac: &Vac, older_than: Duration, applied: bool) -> Run {
    let mut run =
        Run { time: vac.host.now, archived: 0, archive: None, disk_change_bytes: 0, errors: Vec::new() };
    // gc goes first: it makes room, and backups that it removes need no archiving.
    match gc::run(
        vac,
        gc::Policy { backups_older_than: vac.settings.backups_older_than, undo_older_than: None },
        applied,
    ) {
        Ok(collection) => {
            run.disk_change_bytes -=
                collection.garbage.iter().map(|garbage| garbage.bytes as i64).sum::<i64>();
            run.errors.extend(collection.failures.into_iter().map(|error| error.message));
        }
        Err(error) => run.errors.push(error.message),
    }
    if let Err(error) = archive(vac, older_than, applied, &mut run) {
        run.errors.push(error.message);
    }
    run
}

fn archive(vac: &Vac, older_than: Duration, applied: bool, run: &mut Run) -> Result<()> {
    let request = select::Request {
        filter: Filter { older_than: Some(older_than), ..Filter::default() },
        ..Default::default()
    };
    let path = create::default_path(vac);
    let mut selection = select::select(vac, &request, &path)?;
    if !selection.chosen.is_empty() {
        let size = create::run(vac, &mut selection, &path, applied)?;
        (run.archived, run.archive) = (selection.chosen.len(), Some(path.display().to_string()));
        run.disk_change_bytes += size as i64 - selection.removed_bytes() as i64;
    }
    let failed = selection.left_out.iter().filter(|(_, error)| !error.is_skip());
    run.errors.extend(failed.map(|(handle, error)| format!("{}: {error}", handle.location.id)));
    Ok(())
}

/// What is wrong with the schedule, and the command to run next.
pub fn problem(vac: &Vac) -> Option<(String, String)> {
    let (schedule, run) = (installed(vac), last_run(vac));
    let schedule = schedule?;
    let (every, age) = (text::duration(schedule.every.duration()), text::duration(schedule.older_than()));
    let reinstall = format!("vac schedule --every {every} --older-than {age} --apply");
    let latest = run.as_ref().map_or(schedule.installed, |run| run.time.max(schedule.installed));
    if !PathBuf::from(&schedule.program).exists() {
        Some((format!("the schedule runs {}, which is gone", schedule.program), reinstall))
    } else if let Some(error) = run.as_ref().and_then(|run| run.errors.first()) {
        Some((
            format!("the last scheduled run failed: {error}"),
            format!("vac schedule --run --older-than {age} --apply"),
        ))
    } else if vac.host.now.duration_since(latest).unsigned_abs() > schedule.every.duration() * 2 + DAY {
        Some((format!("the schedule has not run since {}", latest.strftime("%F")), reinstall))
    } else {
        None
    }
}
