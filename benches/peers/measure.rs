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

pub fn run(home: &Home, program: &Path, arguments: &[String]) -> Result<Cost, String> {
    let mut command = home.command("/usr/bin/time");
    command.args(REPORT.0).arg(program).args(arguments);
    let start = Instant::now();
    let output = command.output().expect("/usr/bin/time is installed");
    let time = start.elapsed();

    let messages = String::from_utf8_lossy(&output.stderr);
    // 4 is how doctor says that it found something.
    if !matches!(output.status.code(), Some(0 | 4)) {
        eprintln!("{} {arguments:?} failed:\n{messages}", program.display());
        return Err(format!("failed ({})", output.status));
    }
    let peak = (messages.lines().rev())
        .find_map(|line| line.strip_suffix("maximum resident set size"))
        .and_then(|number| number.trim().parse::<u64>().ok())
        .expect("time reports peak memory");
    Ok(Cost { time, peak_bytes: peak * REPORT.1 })
}
