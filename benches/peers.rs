//! Times vac beside its peers, and prints a Markdown table. `scripts/bench.sh` runs it.
//!
//! Arguments pick the jobs whose name contains one of them. `--quick` runs each job once, on
//! generated stores of a fiftieth of the size: a check of the benchmark, not a measurement. `--alone` leaves
//! the peers out.

#[path = "common/measure.rs"]
mod measure;
#[path = "peers/stores.rs"]
mod stores;
#[path = "../tests/support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use measure::{Cost, cells};
use stores::Store::{BigSession, Empty, ManyFiles, Snapshots, Usual};
use stores::{Original, Store};
use support::home::Home;

const CLAUDE: Option<&str> = Some(".claude/projects");
const KIRO: Option<&str> = Some(".kiro/sessions/cli");
const CODEX: Option<&str> = Some(".codex");

#[derive(Clone, Copy, PartialEq)]
enum Peer {
    VacCli,
    Ccusage,
    /// `find`, as the least that a run from the cache could cost. Only these jobs use the cache.
    Walk,
    /// Nothing else does the job, so its throughput is shown.
    None,
}

struct Job {
    store: Store,
    input: &'static str,
    command: &'static str,
    /// The job takes the largest session under this folder.
    session: Option<&'static str>,
    peer: Peer,
}

#[rustfmt::skip]
const JOBS: [Job; 18] = {
    const fn job(store: Store, input: &'static str, command: &'static str, session: Option<&'static str>, peer: Peer) -> Job {
        Job { store, input, command, session, peer }
    }
    const USUAL: &str = "1 GB, 1,500 sessions";
    [
        job(Empty, "empty store", "list", None, Peer::VacCli),
        job(Usual, USUAL, "list", None, Peer::VacCli),
        job(Usual, USUAL, "list --tool claude", None, Peer::Ccusage),
        job(Usual, USUAL, "doctor", None, Peer::VacCli),
        job(Usual, USUAL, "archive --older-than 60d", None, Peer::VacCli),
        job(Usual, USUAL, "clean --all --unsent", None, Peer::None),
        job(Usual, "the same again", "list", None, Peer::Walk),
        job(Usual, "the same again", "doctor", None, Peer::Walk),
        job(ManyFiles, "20,000 sessions", "list", None, Peer::VacCli),
        job(ManyFiles, "the same again", "list", None, Peer::Walk),
        job(ManyFiles, "the same again", "doctor", None, Peer::Walk),
        job(BigSession, "300 MB Claude Code log", "list --tool claude", CLAUDE, Peer::None),
        job(BigSession, "300 MB Claude Code log", "clean --keep 3", CLAUDE, Peer::VacCli),
        job(BigSession, "300 MB Claude Code log", "prune --oldest 30", CLAUDE, Peer::VacCli),
        job(BigSession, "300 MB Kiro log", "clean --keep 3", KIRO, Peer::VacCli),
        job(BigSession, "300 MB Kiro log", "prune --oldest 30", KIRO, Peer::VacCli),
        job(Snapshots, "3 GB Codex log", "list", CODEX, Peer::None),
        job(Snapshots, "3 GB Codex log", "clean --keep 3", CODEX, Peer::None),
    ]
};

impl Job {
    fn name(&self) -> String {
        format!("`{}`, {}", self.command, self.input)
    }

    fn writes(&self) -> bool {
        !self.command.starts_with("list") && self.command != "doctor"
    }

    fn arguments(&self, store: &Original) -> Vec<String> {
        let session = self.session.filter(|_| self.writes()).map(|under| store.largest_session(under));
        self.command.split(' ').map(String::from).chain(session).collect()
    }

    /// The peer's name, its program and its arguments.
    fn rival(&self, store: &Original) -> Option<(&str, PathBuf, Vec<String>)> {
        let program =
            |name| std::env::var_os(name).unwrap_or_else(|| panic!("scripts/bench.sh sets {name}")).into();
        let words = |line: &str| line.split(' ').map(String::from).collect();
        match self.peer {
            Peer::VacCli => Some(("vac-cli", program("VAC_PEER"), self.arguments(store))),
            Peer::Ccusage => {
                Some(("ccusage", program("VAC_CCUSAGE"), words("claude session --offline --json")))
            }
            Peer::Walk => Some(("`find -size`", "/usr/bin/find".into(), words(". -size +0"))),
            Peer::None => None,
        }
    }

    /// The best time and the worst memory of several runs.
    fn cost(&self, store: &Original, tool: &Path, arguments: &[String], runs: u32) -> Result<Cost, String> {
        let copy = || {
            Home::copy_of(&store.folder).with_env("VAC_STORES_CACHE", (self.peer == Peer::Walk).to_string())
        };
        let (mut home, mut costs) = (copy(), Vec::new());
        if self.peer == Peer::Walk {
            // The cache takes no file that has only just changed.
            std::thread::sleep(Duration::from_millis(200));
            measure::run(&home, tool, arguments, &[0, 4])?;
        }
        for run in 0..if self.writes() { runs } else { runs * 2 - 1 } {
            if run > 0 && self.writes() {
                home = copy();
            }
            costs.push(measure::run(&home, tool, arguments, &[0, 4])?);
            if self.writes() && stores::log_bytes(home.path()) == store.log_bytes() {
                return Err("changed nothing".into());
            }
        }
        Ok(Cost {
            time: costs.iter().map(|cost| cost.time).min().unwrap(),
            peak_bytes: costs.iter().map(|cost| cost.peak_bytes).max().unwrap(),
        })
    }
}

fn main() -> ExitCode {
    let Some((flags, is_picked)) = measure::arguments() else { return ExitCode::SUCCESS };
    let quick = flags.iter().any(|flag| flag == "--quick");
    let alone = flags.iter().any(|flag| flag == "--alone");
    let (runs, shrink) = if quick { (1, 50) } else { (3, 1) };
    let jobs: Vec<_> = JOBS.iter().filter(|job| is_picked(&job.name())).collect();

    println!("| Job | vac | Memory | Peer | Time | Memory | Speed |");
    println!("|---|--:|--:|---|--:|--:|--:|");
    let mut exit = ExitCode::SUCCESS;
    for jobs in jobs.chunk_by(|a, b| a.store == b.store) {
        let store = jobs[0].store.prepare(shrink);
        eprintln!("({} MB of logs)", store.log_bytes() / 1_000_000);
        for job in jobs {
            let arguments =
                [job.arguments(&store), Vec::from_iter(job.writes().then(|| "--apply".into()))].concat();
            let ours = job.cost(&store, Path::new(support::home::VAC), &arguments, runs);
            let theirs = (!alone)
                .then(|| job.rival(&store))
                .flatten()
                .map(|(name, program, arguments)| (name, job.cost(&store, &program, &arguments, runs)));
            let speed = ours.as_ref().map(|ours| {
                let rate = format!(
                    "{:.0} MB/s",
                    store.bytes_under(job.session) as f64 / 1e6 / ours.time.as_secs_f64()
                );
                match &theirs {
                    Some((_, Ok(walk))) if job.peer == Peer::Walk => {
                        format!("{:.1}× its time", ours.time.div_duration_f64(walk.time))
                    }
                    Some((_, Ok(theirs))) if job.session.is_some() => {
                        format!("{:.1}×; {rate}", theirs.time.div_duration_f64(ours.time))
                    }
                    Some((_, Ok(theirs))) => format!("{:.1}×", theirs.time.div_duration_f64(ours.time)),
                    _ => rate,
                }
            });
            let theirs = theirs.map_or("| |".into(), |(name, cost)| format!("{name} | {}", cells(&cost)));
            println!("| {} | {} | {theirs} | {} |", job.name(), cells(&ours), speed.unwrap_or_default());
            if ours.is_err() {
                exit = ExitCode::FAILURE;
            }
        }
    }
    exit
}
