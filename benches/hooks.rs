//! Times the hook that runs at the end of every turn, and prints a Markdown table.

#[path = "../tests/support/mod.rs"]
mod support;

use std::fs::File;
use std::time::Instant;

use serde_json::json;
use support::conversation::Format;
use support::home::{Home, VAC};

const RUNS: usize = 21;
const OUTPUT_BYTES: usize = 12_000;

fn main() {
    // `cargo test --all-targets` runs this too, without `--bench`.
    if !std::env::args().any(|flag| flag == "--bench") {
        return;
    }
    println!("| Format | Log | Median | Slowest |\n|---|--:|--:|--:|");
    for (format, turns) in Format::ALL.into_iter().flat_map(|format| [(format, 60), (format, 12_000)]) {
        let (home, mut conversation) = (Home::new(), format.start(1));
        conversation.work(turns, OUTPUT_BYTES);
        let session = conversation.save(home.path());
        let time = |run: usize| {
            // A new reply each time, so that no cooldown cuts the work short.
            let event =
                json!({ "transcript_path": session.path, "last_assistant_message": format!("Done {run}.") });
            let mut hook = home.command(VAC);
            hook.args(["hook", format.tool(), "stop"]).env("VAC_LIMITS_CONTEXT_WINDOW", "100k");
            hook.stdin(File::open(home.write("event.json", event.to_string())).unwrap());
            let (start, output) = (Instant::now(), hook.output().unwrap());
            assert!(output.stdout.len() + output.stderr.len() > 0, "the hook gave no hint");
            start.elapsed().as_secs_f64() * 1000.0
        };
        let mut times: Vec<_> = (0..RUNS).map(time).collect();
        times.sort_by(f64::total_cmp);
        let megabytes = session.path.metadata().unwrap().len() as f64 / 1e6;
        println!(
            "| {format:?} | {megabytes:.1} MB | {:.0} ms | {:.0} ms |",
            times[RUNS / 2],
            times[RUNS - 1]
        );
    }
}
