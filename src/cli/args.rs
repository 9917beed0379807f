//! Flags and input that several commands share.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use vac::store::Filter;
use vac::text::{self, parse_bytes, parse_duration};
use vac::{Error, OrFail, Result, Vac};

const PREVIEW_FLAGS: [&str; 4] = ["-n", "--dry-run", "--preview", "--apply"];
const MAX_INPUT_BYTES: u64 = 256 << 20;

/// What a scheduler or a hook has to run.
pub fn own_path() -> Result<String> {
    Ok(std::env::current_exe().or_fail("find", "vac".as_ref())?.to_string_lossy().into_owned())
}

pub fn read_stdin() -> Result<Vec<u8>> {
    let mut input = Vec::new();
    std::io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut input).or_fail("read", "stdin".as_ref())?;
    match input.len() as u64 > MAX_INPUT_BYTES {
        true => Err(Error::usage("the input is over the limit of 256 MiB")),
        false => Ok(input),
    }
}

#[derive(clap::Args)]
pub struct Apply {
    /// Make the change; without it, only show the plan
    #[arg(long)]
    apply: bool,
    /// Only show the plan, even with --apply
    #[arg(short = 'n', long, visible_alias = "preview")]
    dry_run: bool,
}

impl Apply {
    pub fn is_on(&self) -> bool {
        self.apply && !self.dry_run
    }

    /// The command as it was typed, with `--apply`. `session` pins a session that was only implied.
    pub fn command(session: Option<String>) -> String {
        let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let mut words: Vec<_> = ["vac".into()]
            .into_iter()
            .chain(typed.filter(|word| !PREVIEW_FLAGS.contains(&word.as_str())))
            .collect();
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        words.splice(end..end, session.into_iter().chain(["--apply".into()]));
        text::command(words)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Scope {
    /// Only this agent's sessions: claude, codex, kiro or pi
    #[arg(long, value_name = "AGENT")]
    tool: Option<String>,
    /// Only sessions that ran in this directory
    #[arg(long, value_name = "DIR")]
    project_dir: Option<PathBuf>,
}

impl Scope {
    pub fn filter(&self, vac: &Vac) -> Filter {
        let project =
            self.project_dir.as_ref().map(|project| vac.host.cwd.join(project).components().collect());
        Filter { tool: self.tool.clone(), project, ..Filter::default() }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    #[command(flatten)]
    scope: Scope,
    /// Only sessions last used longer ago than this, such as 30d (6m is minutes)
    #[arg(long, value_name = "DUR", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Only sessions whose log is larger than this, such as 10MB
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    larger_than: Option<u64>,
}

impl Filters {
    pub fn filter(&self, vac: &Vac) -> Filter {
        Filter { older_than: self.older_than, larger_than: self.larger_than, ..self.scope.filter(vac) }
    }
}
