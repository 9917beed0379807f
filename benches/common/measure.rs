//! Wall time and peak memory of one run.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::support::home::Home;

#[derive(Clone, Copy)]
pub struct Cost {
    pub time: Duration,
    pub peak_bytes: u64,
}

/// How GNU and BSD `time` are asked for peak memory, and the bytes in their unit.
const REPORT: (&[&str], u64) =
    if cfg!(target_os = "linux") { (&["-f", "\n%M maximum resident set size"], 1024) } else { (&["-l"], 1) };

pub fn run(home: &Home, program: &Path, arguments: &[String], codes: &[i32]) -> Result<Cost, String> {
    let mut command = home.command("/usr/bin/time");
    command.args(REPORT.0).arg(program).args(arguments);
    let start = Instant::now();
    let output = command.output().expect("/usr/bin/time is installed");
    let time = start.elapsed();

    let messages = String::from_utf8_lossy(&output.stderr);
    if !output.status.code().is_some_and(|code| codes.contains(&code)) {
        eprintln!("{} {arguments:?} failed:\n{messages}", program.display());
        return Err(format!("failed ({})", output.status));
    }
    let peak = (messages.lines().rev())
        .find_map(|line| line.strip_suffix("maximum resident set size"))
        .and_then(|number| number.trim().parse::<u64>().ok())
        .expect("time reports peak memory");
    Ok(Cost { time, peak_bytes: peak * REPORT.1 })
}

pub fn cells(cost: &Result<Cost, String>) -> String {
    match cost {
        Ok(cost) => format!("{:.3} s | {:.0} MB", cost.time.as_secs_f64(), cost.peak_bytes as f64 / 1e6),
        Err(reason) => format!("{reason} |"),
    }
}

/// The flags, and a test of whether the other arguments pick a name. `None` under `cargo test
/// --all-targets`, which runs the benchmarks too.
pub fn arguments() -> Option<(Vec<String>, impl Fn(&str) -> bool)> {
    let (flags, words): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with("--"));
    let is_picked = move |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    flags.iter().any(|flag| flag == "--bench").then_some((flags, is_picked))
}
