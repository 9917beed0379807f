//! The homes that the benchmark runs on.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::support::conversation::{Conversation, Format};
use crate::support::home::Home;
use crate::support::pictures::Picture;

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Empty,
    /// 1 GB in 1,500 sessions.
    Usual,
    /// 20,000 short sessions.
    ManyFiles,
    /// A Claude Code log and a flat Kiro log of 300 MB each.
    BigSession,
    /// A Codex log of 3 GB, in which each compaction repeats 50 MB of images.
    Snapshots,
}

/// A store that is only ever copied.
pub struct Original {
    pub folder: PathBuf,
    _generated: Option<Home>,
}

impl Store {
    /// Taken from `VAC_BENCH_STORES` if that is set, else generated at `1 / shrink` of full size.
    pub fn prepare(self, shrink: u64) -> Original {
        let name = match self {
            Self::Empty | Self::Snapshots => None,
            Self::Usual => Some("usual"),
            Self::ManyFiles => Some("many-files"),
            Self::BigSession => Some("big-session"),
        };
        if let (Some(given), Some(name)) = (std::env::var_os("VAC_BENCH_STORES"), name) {
            return Original { folder: Path::new(&given).join(name), _generated: None };
        }
        let home = Home::new();
        match self {
            Self::Empty => {}
            Self::Snapshots => snapshots(home.path(), 50_000_000 / shrink),
            Self::Usual => usual(home.path(), 1500 / shrink),
            Self::ManyFiles => many_files(home.path(), 20_000 / shrink),
            Self::BigSession => big_sessions(home.path(), 300_000_000 / shrink),
        }
        Original { folder: home.path().into(), _generated: Some(home) }
    }
}

impl Original {
    pub fn log_bytes(&self) -> u64 {
        log_bytes(&self.folder)
    }

    pub fn bytes_under(&self, folder: Option<&str>) -> u64 {
        folder.map_or_else(
            || self.log_bytes(),
            |under| logs(&self.folder.join(under)).map(|(_, bytes)| bytes).sum(),
        )
    }

    /// The id of the largest session under a folder of the home.
    pub fn largest_session(&self, under: &str) -> String {
        let largest = logs(&self.folder.join(under)).max_by_key(|(_, bytes)| *bytes);
        let (path, _) = largest.expect("the store has a session");
        let stem = path.file_stem().unwrap().to_string_lossy();
        stem[stem.len().saturating_sub(36)..].into()
    }
}

pub fn log_bytes(home: &Path) -> u64 {
    let stores = [".claude", ".codex", ".kiro"].map(|store| home.join(store));
    stores.iter().flat_map(|store| logs(store)).map(|(_, bytes)| bytes).sum()
}

fn logs(folder: &Path) -> impl Iterator<Item = (PathBuf, u64)> {
    let entries = WalkDir::new(folder).into_iter().flatten();
    entries
        .filter(|entry| entry.path().extension().is_some_and(|end| end == "jsonl"))
        .map(|entry| (entry.path().into(), entry.metadata().unwrap().len()))
}

/// Seven in ten are Claude Code's, spread over 40 projects and 120 days.
fn start(seed: u64) -> Box<dyn Conversation> {
    let format = match seed % 10 {
        0..7 => Format::Claude,
        7 | 8 => Format::KiroFlat,
        _ => Format::KiroDirectory,
    };
    let mut session = format.start(seed);
    session.facts_mut().cwd = format!("/projects/app-{}", seed % 40);
    session.last_used_days_ago(1 + (seed * 7 % 120) as u32);
    session
}

/// Forty turns and a screenshot, which is about 100k tokens.
fn stretch(session: &mut dyn Conversation, picture: &Picture) {
    session.work(40, 7000);
    session.prompt("How does the page look now?");
    session.screenshot("/project/page.png", picture);
    session.reply("The page looks right.");
}

fn usual(home: &Path, sessions: u64) {
    for seed in 0..sessions {
        let mut session = start(seed);
        // As in real stores, a few long sessions hold most of the bytes.
        let stretches = match seed % 31 {
            0 => 8,
            1..=7 => 1,
            _ => 0,
        };
        for part in 0..stretches {
            if part > 0 {
                session.compact("Summary: the steps so far passed.", 0);
            }
            stretch(&mut *session, &Picture::noisy(400, 300, seed * 8 + part));
        }
        session.work(4 + (seed % 13) as usize, 7000);
        session.save(home);
    }
}

fn many_files(home: &Path, sessions: u64) {
    for seed in 0..sessions {
        let mut session = start(seed);
        session.work(2, 500);
        session.save(home);
    }
}

fn big_sessions(home: &Path, bytes: u64) {
    for format in [Format::Claude, Format::KiroFlat] {
        let build = |stretches: u64| {
            let mut session = format.start(0);
            for seed in 0..stretches {
                if seed > 0 {
                    session.compact("Summary: the steps so far passed.", 0);
                }
                stretch(&mut *session, &Picture::noisy(500, 400, seed));
            }
            session
        };
        let stretch_bytes = build(1).log().len() as u64;
        build(bytes.div_ceil(stretch_bytes).max(4)).save(home);
    }
}

fn snapshots(home: &Path, line_bytes: u64) {
    let (mut session, mut turns, mut bytes) = (Format::Codex.start(0), 0, 0);
    while bytes < line_bytes {
        let picture = Picture::noisy(500, 400, turns);
        session.prompt_with_images("How does it look now?", std::slice::from_ref(&picture));
        session.reply("It looks right.");
        (turns, bytes) = (turns + 1, bytes + picture.base64().len() as u64);
    }
    session.compact("Summary: it looked right.", turns as usize);
    session.work(40, 7000);
    let (saved, used) = (session.save(home), session.facts().last_used);
    let text = saved.text();
    let round: Vec<_> = text.lines().skip_while(|line| !line.contains(r#""type":"compacted""#)).collect();
    let mut log = File::options().append(true).open(&saved.path).unwrap();
    for (line, ordinal) in round.repeat(58).into_iter().zip(text.lines().count()..) {
        let (time, rest) = line.split_once(r#""ordinal":"#).unwrap();
        writeln!(log, r#"{time}"ordinal":{ordinal},{}"#, rest.split_once(',').unwrap().1).unwrap();
    }
    log.set_modified(used).unwrap();
}
