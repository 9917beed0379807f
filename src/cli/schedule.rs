use std::time::Duration;

use serde_json::json;
use vac::adapters::counted;
use vac::schedule::{self, Change, Interval, Run, Schedule, Scheduler};
use vac::text::parse_duration;
use vac::{Error, Result, Vac, text};

use super::Exit;
use super::args::Apply;
use super::output::{Output, date};

#[derive(clap::Args)]
pub struct Args {
    /// How often to run: whole hours or days, such as 6h, 1d or weekly
    #[arg(long, value_name = "DUR", value_parser = Interval::parse, default_value = "1d")]
    every: Interval,
    /// Archive sessions unused for this long [default: in time before the agents delete them]
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// The scheduler to use [default: the one that the machine has]
    #[arg(long, value_enum)]
    scheduler: Option<Scheduler>,
    /// Show the schedule and its last run
    #[arg(long, group = "action", conflicts_with_all = ["every", "older_than", "scheduler", "apply"])]
    status: bool,
    /// Take the schedule out
    #[arg(long, group = "action", conflicts_with_all = ["every", "older_than"])]
    remove: bool,
    /// Do one run now, as the scheduler does
    #[arg(long, group = "action", conflicts_with = "scheduler")]
    run: bool,
    #[command(flatten)]
    apply: Apply,
}

pub fn run(vac: &Vac, args: Args, out: &mut Output) -> Result<Exit> {
    let older_than = || args.older_than.map_or_else(|| schedule::default_age(vac, args.every), Ok);
    if args.status {
        return status(vac, out);
    } else if args.run {
        return run_now(vac, older_than()?, args.apply.is_on(), out);
    }
    let known = args.scheduler.or(schedule::installed(vac).map(|installed| installed.scheduler));
    let scheduler = known.map_or_else(|| Scheduler::detect(&vac.host), Ok);
    let (schedule, changes) = if args.remove {
        (None, scheduler.ok().map(|scheduler| scheduler.removal(&vac.host)).transpose()?.unwrap_or_default())
    } else {
        let program = super::args::own_path()?;
        let schedule = Schedule::new(vac, scheduler?, program, args.every, older_than()?)?;
        let changes = schedule.changes(vac)?;
        (Some(schedule), changes)
    };
    let applied = args.apply.is_on();
    if applied {
        schedule::commit(vac, &changes, schedule.as_ref())?;
    }
    let warning = schedule.as_ref().and_then(|schedule| {
        schedule::retention_warning(vac, schedule.older_than(), schedule.every.duration())
    });
    warning.iter().for_each(|warning| out.warn(warning));
    if out.json {
        out.document(
            &json!({ "applied": applied, "schedule": schedule, "changes": changes, "warning": warning }),
        );
        return Ok(Exit::Done);
    }
    match &schedule {
        Some(schedule) => out.heading(describe(schedule)),
        None if changes.is_empty() => out.line("No schedule is installed."),
        None => out.heading("Remove the schedule"),
    }
    changes.iter().for_each(|change| render(change, out));
    match applied {
        _ if changes.is_empty() => {}
        true if schedule.is_some() => out.line("\nInstalled. `vac schedule --status` shows how its runs go."),
        true => out.line("\nRemoved."),
        false => out.apply_hint(&Apply::command(None)),
    }
    Ok(Exit::Done)
}

fn describe(schedule: &Schedule) -> String {
    let (every, age) = (text::duration(schedule.every.duration()), text::spelled(schedule.older_than()));
    format!(
        "Every {every}: gc, and archive sessions unused for {age} ({})",
        format!("{:?}", schedule.scheduler).to_lowercase()
    )
}

fn render(change: &Change, out: &mut Output) {
    match change {
        Change::Write { path, content } => {
            out.line(format!("\nWrite {}:\n\n{}", path.display(), content.trim_end()))
        }
        Change::Remove { path } => out.line(format!("\nRemove {}", path.display())),
        Change::Run { command, .. } => out.line(format!("\nRun {}", text::command(command))),
        Change::Crontab { line: Some(line), .. } => {
            out.line(format!("\nSet vac's line in your crontab:\n\n{line}"))
        }
        Change::Crontab { line: None, .. } => out.line("\nRemove vac's line from your crontab"),
    }
}

fn summary(run: &Run) -> String {
    format!(
        "archived {}; disk {}",
        counted(run.archived, "session"),
        text::signed_bytes(run.disk_change_bytes)
    )
}

fn status(vac: &Vac, out: &mut Output) -> Result<Exit> {
    let (schedule, run, problem) =
        (schedule::installed(vac), schedule::last_run(vac), schedule::problem(vac));
    if out.json {
        out.document(&json!({ "installed": schedule.is_some(), "schedule": schedule, "last_run": run, "problem": problem.map(|(problem, _)| problem) }));
        return Ok(Exit::Done);
    }
    out.line(
        schedule.as_ref().map_or("No schedule is installed. `vac schedule` sets one up.".into(), describe),
    );
    match &run {
        Some(run) => {
            out.line(format!(
                "Last run {}: {}{}",
                date(run.time),
                if run.errors.is_empty() { "" } else { "failed; " },
                summary(run)
            ));
            run.archive.iter().chain(&run.errors).for_each(|line| out.line(format!("  {line}")));
        }
        None if schedule.is_some() => out.line("It has not run yet."),
        None => {}
    }
    problem.iter().for_each(|(problem, fix)| out.warn(format!("{problem}; run `{fix}`")));
    schedule
        .and_then(|schedule| {
            schedule::retention_warning(vac, schedule.older_than(), schedule.every.duration())
        })
        .iter()
        .for_each(|warning| out.warn(warning));
    Ok(Exit::Done)
}

/// Quiet unless something happened, since cron mails whatever a job prints.
fn run_now(vac: &Vac, older_than: Duration, applied: bool, out: &mut Output) -> Result<Exit> {
    let run =
        if applied { schedule::run(vac, older_than)? } else { Some(schedule::preview_run(vac, older_than)) };
    if out.json {
        out.document(&run);
    } else if let Some(run) = run.as_ref().filter(|_| !applied) {
        let (sessions, age) = (counted(run.archived, "session"), text::spelled(older_than));
        let disk = text::signed_bytes(run.disk_change_bytes);
        out.line(format!("A run would do a gc, and archive {sessions} unused for {age}; disk {disk}"));
        out.apply_hint(&Apply::command(None));
    } else if let Some(run) = run.as_ref().filter(|run| run.archived > 0) {
        out.line(format!("vac {}", summary(run)));
    }
    let errors = run.map(|run| run.errors).unwrap_or_default();
    errors.iter().for_each(|error| out.error(&Error::failed(error)));
    Ok(if errors.is_empty() { Exit::Done } else { Exit::Failed })
}
