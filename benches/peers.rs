//! Times vac beside the Python vac-cli, and prints a Markdown table. `scripts/bench.sh` runs it.
//!
//! Arguments pick the jobs whose name contains one of them. `--quick` runs each job once, on
//! generated stores of a fiftieth of the size: a check of the benchmark, not a measurement.

#[path = "peers/measure.rs"]
mod measure;
#[path = "peers/stores.rs"]
mod stores;
#[path = "../tests/support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use measure::Cost;
use stores::{Original, Store};

const CLAUDE: Option<&str> = Some(".claude/projects");
const KIRO: Option<&str> = Some(".kiro/sessions/cli");

struct Job {
    store: Store,
    input: &'static str,
    command: &'static str,
    /// The job takes the largest session under this folder.
    session: Option<&'static str>,
}

#[rustfmt::skip]
const JOBS: [Job; 10] = {
    use Store::{BigSession, Empty, ManyFiles, Usual};
    const fn job(store: Store, input: &'static str, command: &'static str, session: Option<&'static str>) -> Job {
        Job { store, input, command, session }
    }
    [
        job(Empty, "empty store", "list", None),
        job(Usual, "1 GB, 1,500 sessions", "list", None),
        job(Usual, "1 GB, 1,500 sessions", "doctor", None),
        job(Usual, "1 GB, 1,500 sessions", "archive --older-than 60d", None),
        job(Usual, "1 GB, 1,500 sessions", "clean --all --unsent", None),
        job(ManyFiles, "20,000 sessions", "list", None),
        job(BigSession, "300 MB Claude Code log", "clean --keep 3", CLAUDE),
        job(BigSession, "300 MB Claude Code log", "prune --oldest 30", CLAUDE),
        job(BigSession, "300 MB Kiro log", "clean --keep 3", KIRO),
        job(BigSession, "300 MB Kiro log", "prune --oldest 30", KIRO),
    ]
};

impl Job {
    fn name(&self) -> String {
        format!("`{}`, {}", self.command, self.input)
    }

    fn writes(&self) -> bool {
        !matches!(self.command, "list" | "doctor")
    }

    fn peer_can(&self) -> bool {
        !self.command.contains("--unsent")
    }

    /// The best time and the worst memory of several runs. `apply` makes the tool write.
    fn cost(&self, store: &Original, tool: &Path, apply: &[&str], runs: u32) -> Result<Cost, String> {
        let mut arguments: Vec<_> = self.command.split(' ').map(String::from).collect();
        arguments.extend(self.session.map(|under| store.largest_session(under)));
        if self.writes() {
            arguments.extend(apply.iter().map(ToString::to_string));
        }
        let mut home = store.copy();
        let mut costs = Vec::new();
        for run in 0..runs {
            if run > 0 && self.writes() {
                home = store.copy();
            }
            costs.push(measure::run(&home, tool, &arguments)?);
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
    let (flags, filters): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|word| word.starts_with("--"));
    // `cargo test --all-targets` runs this too, without `--bench`.
    if !flags.iter().any(|flag| flag == "--bench") {
        return ExitCode::SUCCESS;
    }
    let Some(peer) = std::env::var_os("VAC_PEER").map(PathBuf::from) else {
        eprintln!("VAC_PEER names the vac-cli to compare with; scripts/bench.sh sets it");
        return ExitCode::FAILURE;
    };
    let quick = flags.iter().any(|flag| flag == "--quick");
    let (runs, shrink) = if quick { (1, 50) } else { (3, 1) };
    let is_picked = |job: &&Job| filters.is_empty() || filters.iter().any(|word| job.name().contains(word));
    let jobs: Vec<_> = JOBS.iter().filter(is_picked).collect();

    println!("| Job | vac | Peak memory | vac-cli 0.2.1 | Peak memory | Speed-up |");
    println!("|---|--:|--:|--:|--:|--:|");
    let mut exit = ExitCode::SUCCESS;
    for jobs in jobs.chunk_by(|a, b| a.store == b.store) {
        let store = jobs[0].store.prepare(shrink);
        eprintln!("({} MB of logs)", store.log_bytes() / 1_000_000);
        for job in jobs {
            let ours = job.cost(&store, Path::new(support::home::VAC), &["--apply"], runs);
            let theirs = if job.peer_can() {
                job.cost(&store, &peer, &[], runs)
            } else {
                Err("no such command".into())
            };
            let verdict = match (&ours, &theirs) {
                (Ok(ours), Ok(theirs)) => format!("{:.1}×", theirs.time.div_duration_f64(ours.time)),
                (Ok(ours), _) if !job.peer_can() => {
                    format!("{:.0} MB/s", store.log_bytes() as f64 / 1e6 / ours.time.as_secs_f64())
                }
                _ => String::new(),
            };
            println!("| {} | {} | {} | {verdict} |", job.name(), cells(&ours), cells(&theirs));
            if ours.is_err() {
                exit = ExitCode::FAILURE;
            }
        }
    }
    exit
}

fn cells(cost: &Result<Cost, String>) -> String {
    match cost {
        Ok(cost) => format!("{:.3} s | {:.0} MB", cost.time.as_secs_f64(), cost.peak_bytes as f64 / 1e6),
        Err(reason) => format!("{reason} |"),
    }
}
