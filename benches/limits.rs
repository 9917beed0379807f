//! Runs vac on extreme input, and prints a Markdown table. It fails where a run takes more time or
//! memory than its cap, ends with another exit code, or grows faster than its input.
//!
//! Arguments pick the cases whose name contains one of them. It needs 12 GB in the temporary folder.

#[path = "common/measure.rs"]
mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::ExitCode;

use support::conversation::{Format, Saved};
use support::home::{Home, VAC};
use support::pictures::Picture;

struct Case {
    name: &'static str,
    /// Fills the home, and gives what stands for `ID`.
    prepare: fn(&Home) -> String,
    /// Each command, its exit code, and its caps in seconds and MB.
    runs: &'static [(&'static str, i32, f64, u64)],
}

const CASES: [Case; 9] = [
    Case {
        name: "A 200 MB line",
        prepare: |home| with_output(home, &"0123456789".repeat(20_000_000)).id,
        runs: &[
            ("doctor", 4, 2.0, 500),
            ("repair ID --apply", 0, 5.0, 1000),
            ("undo ID --apply", 0, 5.0, 500),
        ],
    },
    Case {
        name: "A 600 MB line (past the limit)",
        prepare: |home| with_line(home, &format!("{{\"a\":\"{}\"}}", "x".repeat(600_000_000))),
        runs: &[("repair ID --apply", 1, 3.0, 1200)],
    },
    Case {
        name: "A line of 30 million values (past the limit)",
        prepare: |home| with_line(home, &format!("{{\"a\":[{}[]]}}", "[],".repeat(30_000_000))),
        runs: &[("repair ID --apply", 1, 2.0, 700)],
    },
    Case {
        name: "Nesting 100,000 deep",
        prepare: |home| {
            let session = with_output(home, &"output ".repeat(1000));
            let nested =
                format!("{}\"{}\"{}", "{\"a\":[".repeat(50_000), "deep ".repeat(100), "]}".repeat(50_000));
            session.overwrite(session.text().replace("\"make\"", &nested).as_bytes());
            session.id
        },
        runs: &[
            ("analyze ID", 0, 1.0, 64),
            ("prune ID --apply", 0, 1.0, 64),
            ("compact ID --apply", 0, 1.0, 64),
        ],
    },
    Case {
        name: "A 5 GB log",
        prepare: five_gigabytes,
        runs: &[
            ("doctor", 0, 10.0, 500),
            ("prune ID --apply", 0, 60.0, 800),
            ("undo ID --apply --no-backup", 0, 60.0, 800),
        ],
    },
    Case {
        name: "100,000 sessions",
        prepare: |home| {
            for seed in 0..100_000 {
                let mut conversation = Format::ALL[seed % Format::ALL.len()].start(seed as u64);
                conversation.work(1, 100);
                conversation.save(home.path());
            }
            with_output(home, &"output ".repeat(1000)).id
        },
        runs: &[
            ("list", 0, 10.0, 400),
            ("list --json", 0, 3.0, 400),
            ("doctor", 0, 10.0, 400),
            ("compact ID --apply", 0, 2.0, 200),
        ],
    },
    Case {
        name: "An image of 3.6 GB once decoded (past the limit)",
        prepare: |home| with_image(home, 30_000, 30_000),
        runs: &[("repair ID --apply", 0, 1.0, 64)],
    },
    Case {
        name: "An image of 120 megapixels",
        prepare: |home| with_image(home, 2400, 50_000),
        runs: &[("repair ID --apply", 0, 10.0, 900)],
    },
    Case {
        name: "A compressed log that expands to 10 GB (past the limit)",
        prepare: |home| {
            let frame = zstd::encode_all(&vec![b' '; 100_000_000][..], 3).unwrap();
            home.write(".codex/sessions/rollout-2026-01-02T03-04-05-bomb.jsonl.zst", frame.repeat(100));
            "bomb".into()
        },
        runs: &[("clean ID --apply", 1, 2.0, 100)],
    },
];

fn with_output(home: &Home, output: &str) -> Saved {
    let mut conversation = Format::Claude.start(u64::MAX);
    conversation.prompt("Build it.");
    conversation.call("make", output);
    conversation.reply("It builds.");
    conversation.work(4, 100);
    conversation.save(home.path())
}

fn with_line(home: &Home, line: &str) -> String {
    let session = with_output(home, "Built.");
    session.overwrite((session.text() + line + "\n").as_bytes());
    session.id
}

fn with_image(home: &Home, width: u32, height: u32) -> String {
    let (mut conversation, mut bytes) = (Format::Claude.start(0), std::io::Cursor::new(Vec::new()));
    image::GrayImage::new(width, height).write_to(&mut bytes, image::ImageFormat::Png).unwrap();
    conversation
        .prompt_with_images("Look.", &[Picture { bytes: bytes.into_inner(), format: "png", width, height }]);
    conversation.reply("Seen.");
    conversation.save(home.path()).id
}

/// A legacy Codex log, whose lines can be repeated as they are.
fn five_gigabytes(home: &Home) -> String {
    use support::conversation::Conversation;
    let mut conversation = support::codex::Codex::new(0);
    conversation.is_legacy = true;
    conversation.work(1, 100);
    conversation.compact("The steps so far passed.", 0);
    conversation.work(40, 9000);
    let session = conversation.save(home.path());
    let (text, mut log) =
        (session.text(), BufWriter::new(File::options().append(true).open(&session.path).unwrap()));
    let round = &text[text[..text.find("\"compacted\"").unwrap()].rfind('\n').unwrap() + 1..];
    (0..5_000_000_000 / round.len()).for_each(|_| log.write_all(round.as_bytes()).unwrap());
    log.into_inner().unwrap().set_modified(conversation.facts().last_used).unwrap();
    session.id
}

fn words(line: &str, id: &str) -> Vec<String> {
    line.replace("ID", id).split(' ').map(String::from).collect()
}

fn check_caps(case: &Case) -> bool {
    let home = Home::new();
    let id = (case.prepare)(&home);
    let check = |&(line, code, seconds, megabytes): &(&str, i32, f64, u64)| {
        let cost = measure::run(&home, VAC.as_ref(), &words(line, &id), &[code]);
        let holds = cost
            .as_ref()
            .is_ok_and(|cost| cost.time.as_secs_f64() < seconds && cost.peak_bytes < megabytes * 1_000_000);
        let verdict = if holds { "" } else { " **over its cap**" };
        println!(
            "| {} | `{}` | {} |{verdict}",
            case.name,
            line.split(' ').next().unwrap(),
            measure::cells(&cost)
        );
        holds
    };
    case.runs.iter().map(check).fold(true, |all, holds| all & holds)
}

/// Four times the turns, none of them compacted, may take at most eight times as much.
fn check_growth(format: Format) -> bool {
    let lines = ["doctor ID", "analyze ID", "clean ID --unsent", "prune ID", "compact ID", "repair ID"];
    let [small, large] = [5_000, 20_000].map(|turns| {
        let (home, mut conversation) = (Home::new(), format.start(0));
        conversation.work(turns, 1000);
        let session = conversation.save(home.path());
        assert!(fs::metadata(&session.path).unwrap().len() > turns as u64 * 1000);
        lines.map(|line| measure::run(&home, VAC.as_ref(), &words(line, &session.id), &[0, 4]).unwrap())
    });
    let factors = small.iter().zip(&large).map(|(small, large)| {
        large.time.div_duration_f64(small.time).max(large.peak_bytes as f64 / small.peak_bytes as f64)
    });
    let ((factor, line), cost) =
        factors.zip(lines).zip(&large).max_by(|a, b| a.0.0.total_cmp(&b.0.0)).unwrap();
    let verb = line.split(' ').next().unwrap();
    println!(
        "| Growth from 5,000 to 20,000 turns, {format:?} | `{verb}`, the steepest: {factor:.1}× | {} |",
        measure::cells(&Ok(*cost))
    );
    factor <= 8.0
}

fn main() -> ExitCode {
    let Some((_, is_picked)) = measure::arguments() else { return ExitCode::SUCCESS };
    println!("| Input | Command | Time | Memory |\n|---|---|--:|--:|");
    let caps = CASES.iter().filter(|case| is_picked(case.name)).map(check_caps);
    let growth = Format::ALL.into_iter().filter(|_| is_picked("Growth")).map(check_growth);
    ExitCode::from(u8::from(caps.chain(growth).filter(|holds| !holds).count() > 0))
}
