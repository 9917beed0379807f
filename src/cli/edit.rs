//! What `clean`, `prune`, `repair` and `undo` share: choosing sessions, and showing one plan as a
//! preview, a receipt or JSON.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde::Serialize;
use vac::adapters::{Source, counted};
use vac::plan::{Destination, Plan, Revision};
use vac::store::{Filter, Handle, discover, resolve, survey};
use vac::write::{self, Receipt};
use vac::{Category, Error, Result, Vac, text};

use super::Exit;
use super::args::{Apply, Filters};
use super::output::{CYAN, Output, PLAIN, clip, short_id};

/// A plan that the session outruns is made again.
const ATTEMPTS: usize = 3;
const ROWS: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Writing")]
pub struct Writing {
    #[command(flatten)]
    apply: Apply,
    /// Edit a session that may be open; its turn in progress is left alone
    #[arg(long)]
    force: bool,
    /// Leave no .bak file; undo still works
    #[arg(long)]
    no_backup: bool,
    /// Write the result as a new session, and leave this one as it is
    #[arg(long, conflicts_with = "force")]
    pub copy: bool,
}

#[derive(clap::Args)]
pub struct Sessions {
    /// An id, a unique start of one, or a path [default: the current session]
    #[arg(conflicts_with_all = ["all", "older_than", "larger_than"])]
    session: Option<String>,
    /// Every session that passes the filters
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    filters: Filters,
}

pub type Planner<'a, 'b> = dyn Fn(Revision<'a>) -> Result<Plan<'a>> + Sync + 'b;

#[derive(Serialize)]
pub struct Document<T> {
    pub applied: bool,
    pub disk_change_bytes: i64,
    pub sessions: Vec<T>,
    pub skipped: Vec<Trouble>,
    pub failed: Vec<Trouble>,
}

#[derive(Serialize)]
pub struct Trouble {
    pub id: String,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Sizes {
    pub tool: String,
    pub id: String,
    pub path: String,
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub tokens_before: u64,
    pub tokens_after: u64,
}

impl<T> Document<T> {
    /// Open sessions are skipped; any other error is a failure.
    pub fn new(applied: bool, disk_change_bytes: i64, sessions: Vec<T>, errors: &[(String, Error)]) -> Self {
        let troubles = |open: bool| {
            let matching = errors.iter().filter(|(_, error)| (error.category == Category::Open) == open);
            matching.map(|(id, error)| Trouble { id: id.clone(), reason: error.message.clone() }).collect()
        };
        Self { applied, disk_change_bytes, sessions, skipped: troubles(true), failed: troubles(false) }
    }
}

/// Names the sessions that a run over many left out, and gives its exit code.
pub fn report_troubles(errors: &[(String, Error)], out: &mut Output) -> Exit {
    let mut hints = Vec::new();
    for (id, error) in errors {
        match error.category {
            Category::Open => out.note(format!(
                "skipped {id}: {}",
                error.message.replace(&format!("session {id}"), "it").replace(". Nothing was changed", "")
            )),
            _ => {
                let new = error.hints.iter().filter(|hint| !hints.contains(hint)).collect::<Vec<_>>();
                out.error(&Error {
                    message: format!("{id}: {}", error.message),
                    hints: new.iter().copied().cloned().collect(),
                    ..error.clone()
                });
                hints.extend(new);
            }
        }
    }
    if errors.iter().all(|(_, error)| error.category == Category::Open) { Exit::Done } else { Exit::Failed }
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    sizes: Sizes,
    #[serde(flatten)]
    copy: Option<Copy>,
    changes: Vec<String>,
    remarks: Vec<String>,
    #[serde(flatten)]
    details: serde_json::Map<String, serde_json::Value>,
    backup: Option<String>,
    undo_bytes: u64,
    disk_change_bytes: i64,
    #[serde(skip)]
    estimated: (bool, bool),
    #[serde(skip)]
    title: Option<String>,
    #[serde(skip)]
    undo: String,
    #[serde(skip)]
    is_empty: bool,
}

#[derive(Serialize)]
struct Copy {
    new_id: String,
    new_path: String,
    resume: String,
}

impl Outcome {
    fn of(plan: Plan, receipt: Receipt) -> Self {
        let (source, is_empty) = (&plan.source, plan.is_empty());
        let copy = plan.copy.as_ref().filter(|_| !is_empty).map(|copy| {
            let new = &copy.handle.location;
            let resume = vac::store::resume_command(source.adapter, &new.id, plan.result.cwd.as_deref());
            Copy { new_id: new.id.clone(), new_path: new.log.to_string_lossy().into_owned(), resume }
        });
        let mut remarks = plan.remarks.clone();
        if receipt.late_bytes > 0 {
            remarks.push(format!(
                "The agent wrote {} during the edit. They were carried over, perhaps out of order.",
                text::bytes(receipt.late_bytes)
            ));
        }
        if plan.copy.is_some() && is_empty {
            remarks.push("Since nothing would differ, no copy is made.".into());
        }
        if plan.forced && !is_empty {
            remarks.push("A running agent keeps its old context until the session is resumed.".into());
        }
        Self {
            sizes: Sizes {
                tool: source.adapter.tool().into(),
                id: source.location.id.clone(),
                path: source.location.log.to_string_lossy().into_owned(),
                bytes_before: plan.original.size(),
                bytes_after: if is_empty {
                    plan.original.size()
                } else {
                    plan.draft.size() + receipt.late_bytes
                },
                tokens_before: plan.record.tokens_before,
                tokens_after: plan.record.tokens_after,
            },
            copy,
            remarks,
            backup: receipt.backup.map(|path| path.to_string_lossy().into_owned()),
            undo_bytes: receipt.undo_bytes,
            disk_change_bytes: receipt.disk_change,
            estimated: (plan.was_estimated, plan.result.context.estimated),
            undo: plan.target().command("undo", &["--apply"]),
            is_empty,
            title: plan.result.title.filter(|_| !is_empty || plan.copy.is_none()),
            details: plan.details,
            changes: if is_empty { Vec::new() } else { plan.changes },
        }
    }
}

impl Writing {
    fn edit<'a>(&self, vac: &'a Vac, handle: &Handle<'a>, planner: &Planner<'a, '_>) -> Result<Outcome> {
        let destination = if self.copy {
            Destination::Copy
        } else if self.force {
            Destination::Forced
        } else {
            Destination::InPlace
        };
        let options = write::Options::new(!self.no_backup);
        let attempt = || {
            let plan = planner(Revision::open(vac, handle.clone(), destination)?)?;
            let receipt = match self.apply.is_on() {
                _ if plan.is_empty() => Receipt::default(),
                true => write::apply(vac, &plan, options)?,
                false => write::preview(vac, &plan, options)?,
            };
            Ok(Outcome::of(plan, receipt))
        };
        let is_settled = |result: &Result<Outcome>| {
            !result.as_ref().is_err_and(|error| error.category == Category::Changed)
        };
        let result =
            std::iter::repeat_with(attempt).take(ATTEMPTS - 1).find(is_settled).unwrap_or_else(attempt);
        vac.progress.advance(result.as_ref().map_or(0, |outcome| outcome.sizes.bytes_before));
        result
    }

    pub fn one<'a>(
        &self,
        vac: &'a Vac,
        name: Option<&str>,
        filter: &Filter,
        planner: &Planner<'a, '_>,
        out: &mut Output,
    ) -> Result<Exit> {
        let handle = resolve(vac, name, filter)?;
        let outcome = vac.tracked("Editing", handle.size(), || self.edit(vac, &handle, planner))?;
        if out.json {
            outcome.remarks.iter().for_each(|remark| out.note(remark));
            out.document(&Document::new(self.apply.is_on(), outcome.disk_change_bytes, vec![outcome], &[]));
        } else {
            render_one(&outcome, self.apply.is_on(), out);
            if !self.apply.is_on() && !outcome.is_empty {
                out.apply_hint(&Apply::command(name.is_none().then(|| handle.name())));
            }
        }
        Ok(Exit::Done)
    }
}

impl Sessions {
    pub fn resolve<'a>(&self, vac: &'a Vac) -> Result<Handle<'a>> {
        resolve(vac, self.session.as_deref(), &self.filters.filter(vac))
    }

    pub fn run<'a>(&self, vac: &'a Vac, planner: &Planner<'a, '_>, out: &mut Output) -> Result<Exit> {
        let filter = self.filters.filter(vac);
        if !self.all && (filter.older_than.is_some() || filter.larger_than.is_some()) {
            return Err(
                Error::usage("--older-than and --larger-than choose among all sessions").hint("add --all")
            );
        } else if !self.all {
            return self.writing.one(vac, self.session.as_deref(), &filter, planner, out);
        }
        let mut handles = discover(vac, filter.tool.as_deref())?.sessions;
        if filter.older_than.is_some() || filter.project.is_some() {
            handles = survey(vac, &handles, &filter, |handle, _, _| Some(handle.clone()));
        }
        let mut sized: Vec<_> = handles
            .iter()
            .map(|handle| (handle.size(), handle))
            .filter(|(size, _)| filter.admits_size(*size))
            .collect();
        sized.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
        let total = sized.iter().map(|(size, _)| size).sum();
        let results = vac.tracked("Editing", total, || {
            in_parallel(&sized, |(_, handle)| self.writing.edit(vac, handle, planner))
        });

        let (mut outcomes, mut errors) = (Vec::new(), Vec::new());
        for ((_, handle), result) in sized.iter().zip(results) {
            match result {
                Ok(outcome) if outcome.is_empty => {}
                Ok(outcome) => outcomes.push(outcome),
                Err(error) => errors.push((handle.location.id.clone(), error)),
            }
        }
        let applied = self.writing.apply.is_on();
        let document = Document::new(
            applied,
            outcomes.iter().map(|outcome| outcome.disk_change_bytes).sum(),
            outcomes,
            &errors,
        );
        let exit = report_troubles(&errors, out);
        if out.json {
            out.document(&document);
        } else {
            render_all(&document, sized.len(), out);
        }
        Ok(exit)
    }
}

/// On more threads than cores, since each spends part of its time waiting for the disk to sync.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let worker = || {
        std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .map_while(|at| Some((at, work(items.get(at)?))))
            .collect::<Vec<_>>()
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> =
            (0..(rayon::current_num_threads() * 2).clamp(4, 8)).map(|_| scope.spawn(worker)).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

fn change(before: u64, after: u64) -> String {
    match before.cmp(&after) {
        std::cmp::Ordering::Equal => "(no change)".into(),
        std::cmp::Ordering::Greater => format!("(-{}%)", text::percent(before - after, before)),
        std::cmp::Ordering::Less => format!("(+{}%)", text::percent(after - before, before)),
    }
}

fn disk_line<'a>(outcomes: impl Iterator<Item = &'a Outcome> + Clone) -> String {
    let now: i64 = outcomes.clone().map(|outcome| outcome.disk_change_bytes).sum();
    let backups: u64 = outcomes
        .clone()
        .filter(|outcome| outcome.backup.is_some())
        .map(|outcome| outcome.sizes.bytes_before)
        .sum();
    let undo = text::bytes(outcomes.map(|outcome| outcome.undo_bytes).sum());
    match backups {
        0 => format!("{}, with {undo} of undo data", text::signed_bytes(now)),
        _ => format!(
            "{} with backup and undo data; {} after `vac gc`",
            text::signed_bytes(now),
            text::signed_bytes(now - backups as i64)
        ),
    }
}

fn render_one(outcome: &Outcome, applied: bool, out: &mut Output) {
    let sizes = &outcome.sizes;
    out.heading(format!("{} ({})", sizes.id, sizes.tool));
    outcome.title.iter().for_each(|title| out.line(clip(title, 80)));
    out.line("");
    if outcome.is_empty {
        out.line("Nothing to do.");
    } else {
        outcome.changes.iter().for_each(|change| out.line(format!("  - {change}")));
        let (before, after) = (
            text::context(sizes.tokens_before, outcome.estimated.0),
            text::context(sizes.tokens_after, outcome.estimated.1),
        );
        out.line(format!(
            "\n  context  {before} → {after} tokens {}",
            change(sizes.tokens_before, sizes.tokens_after)
        ));
        out.line(format!(
            "  log      {} → {} {}",
            text::bytes(sizes.bytes_before),
            text::bytes(sizes.bytes_after),
            change(sizes.bytes_before, sizes.bytes_after)
        ));
        out.line(format!("  disk     {}", disk_line([outcome].into_iter())));
    }
    for remark in &outcome.remarks {
        out.line("");
        out.paragraph(0, remark);
    }
    match &outcome.copy {
        _ if !applied || outcome.is_empty => {}
        Some(copy) => {
            out.line(format!("\nDone, as the new session {}. To resume it:", copy.new_id));
            out.parts(&[(PLAIN, "  "), (CYAN, &copy.resume)]);
        }
        None if outcome.changes.first().is_some_and(|change| change.starts_with("undo")) => {
            out.line("\nDone.")
        }
        None => out.parts(&[(PLAIN, "\nDone. To take it back: "), (CYAN, &outcome.undo)]),
    }
}

fn render_all(document: &Document<Outcome>, considered: usize, out: &mut Output) {
    let outcomes = &document.sessions;
    let row = |outcome: &Outcome| {
        let sizes = &outcome.sizes;
        let id = outcome
            .copy
            .as_ref()
            .filter(|_| document.applied)
            .map_or(String::new(), |copy| format!(" → {}", short_id(&copy.new_id)));
        let context = format!(
            "{} → {}",
            text::context(sizes.tokens_before, outcome.estimated.0),
            text::context(sizes.tokens_after, outcome.estimated.1)
        );
        let log = format!("{} → {}", text::bytes(sizes.bytes_before), text::bytes(sizes.bytes_after));
        vec![short_id(&sizes.id) + &id, sizes.tool.clone(), log, context, outcome.changes.join("; ")]
    };
    if !outcomes.is_empty() {
        out.table(&["ID", "TOOL", ">LOG", ">CONTEXT", "CHANGE"], outcomes.iter().take(ROWS).map(row));
        out.line(if outcomes.len() > ROWS {
            format!("and {} more; --json lists them all\n", outcomes.len() - ROWS)
        } else {
            String::new()
        });
    }
    let verb = if document.applied { "Changed" } else { "Would change" };
    let (skipped, failed) = (document.skipped.len(), document.failed.len());
    out.heading(format!(
        "{verb} {} of {}; {skipped} open and skipped, {failed} failed.",
        outcomes.len(),
        counted(considered, "session")
    ));
    if !outcomes.is_empty() {
        let total =
            |size: fn(&Sizes) -> u64| outcomes.iter().map(|outcome| size(&outcome.sizes)).sum::<u64>();
        let (before, after) = (total(|sizes| sizes.bytes_before), total(|sizes| sizes.bytes_after));
        out.line(format!(
            "  logs  {} → {} {}",
            text::bytes(before),
            text::bytes(after),
            change(before, after)
        ));
        out.line(format!("  disk  {}", disk_line(outcomes.iter())));
        if !document.applied {
            out.apply_hint(&Apply::command(None));
        }
    }
}
