//! The healthy sessions under test: our fixtures, and the real ones in `VAC_CORPUS`.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::support::claude::Claude;
use crate::support::conversation::Conversation;
use crate::support::filler;
use crate::support::pictures::{self, Picture};
use crate::support::transcript::Transcript;

/// A session is long from this many tool calls in its live context.
const LONG_CALLS: usize = 30;

#[derive(Clone)]
pub struct Sample {
    pub name: String,
    pub id: String,
    pub log: Vec<u8>,
    /// The original of a real session, whose side files lie beside it.
    pub source: Option<PathBuf>,
}

impl Sample {
    pub fn fixture(name: &str, session: &Claude) -> Self {
        Self { name: name.into(), id: session.facts().id.clone(), log: session.log(), source: None }
    }

    fn real(path: &Path) -> Self {
        let id = path.file_stem().unwrap().to_str().unwrap();
        Self { name: id.into(), id: id.into(), log: fs::read(path).unwrap(), source: Some(path.into()) }
    }

    pub fn is_long(&self) -> bool {
        let transcript = Transcript::parse(&self.log);
        let is_call = |&at: &usize| transcript.rows[at]["message"]["content"][0]["type"] == "tool_use";
        transcript.live().into_iter().filter(is_call).count() >= LONG_CALLS
    }

    pub fn named(self) -> (String, Self) {
        (self.name.clone(), self)
    }
}

pub fn all() -> Vec<Sample> {
    let mut samples = vec![
        Sample::fixture("varied", &varied()),
        Sample::fixture("long", &long()),
        Sample::fixture("compacted", &compacted(0)),
        Sample::fixture("preserved", &compacted(3)),
        Sample::fixture("open-loop", &open_loop()),
    ];
    samples.extend(corpus());
    samples
}

/// The long real sessions, or our own long one where there are none.
pub fn long_ones() -> Vec<Sample> {
    let mut samples = corpus();
    samples.retain(Sample::is_long);
    if samples.is_empty() {
        samples.push(Sample::fixture("long", &long()));
    }
    samples
}

fn corpus() -> Vec<Sample> {
    let Some(folder) = std::env::var_os("VAC_CORPUS").filter(|folder| !folder.is_empty()) else {
        return Vec::new();
    };
    let is_session = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let store = path.ancestors().nth(2);
        store.is_some_and(|store| store.ends_with("projects"))
            && name.ends_with(".jsonl")
            && !name.starts_with("agent-")
    };
    let entries = WalkDir::new(&folder).sort_by_file_name().into_iter();
    let paths = entries.map(|entry| entry.unwrap().into_path());
    let samples: Vec<_> = paths.filter(is_session).map(|path| Sample::real(&path)).collect();
    assert!(!samples.is_empty(), "no Claude Code session in {folder:?}");
    samples
}

/// A few plain turns.
pub fn small() -> Claude {
    let mut session = Claude::new(1);
    session.work(12, 300);
    session.mark_leaf();
    session
}

/// Everything that a transcript can hold.
pub fn varied() -> Claude {
    let output = |name| filler::output(name, 9000);
    let mut session = Claude::new(2);
    session.work(1, 200);
    let pasted = [Picture::png(300, 200, 1), Picture::jpeg(300, 200, 2)];
    session.prompt_with_images("Why do these two pages differ?", &pasted);
    session.think();
    session.parallel_calls(&[("cat a.css", &output("a")), ("cat b.css", &output("b"))]);
    session.queued_prompt("Look at the print styles too.");
    session.think();
    session.read_pdf("/project/brand.pdf", &pictures::pdf(2));
    session.question("Which page is right?", &filler::output("The left, since", 2500));
    session.approved_plan(&filler::output("Plan: align the margins", 2500));
    session.write_file("/project/print.css", &output("print"));
    session.edit_file("/project/b.css", &output("b"), "slow", "fast");
    session.reply(&filler::output("The margins differed — 余白 ✓", 2500));
    session.prompt(&filler::output("Here is the report that I was sent", 6000));
    session.api_error("Overloaded");
    for seed in 3..7 {
        session.prompt(&format!("Show me page {seed}."));
        session.think();
        session.screenshot(&format!("/project/{seed}.png"), &Picture::png(640, 400, seed));
        session.reply(&format!("Page {seed} lines up."));
    }
    session.work(6, 9000);
    session.mark_leaf();
    session.title("Margins");
    session
}

pub fn long() -> Claude {
    let mut session = Claude::new(3);
    session.work(40, 7000);
    session.mark_leaf();
    session
}

fn compacted(kept_turns: usize) -> Claude {
    let mut session = varied();
    session.prompt("Take one more picture.");
    session.screenshot("/project/last.png", &Picture::png(640, 400, 7));
    session.reply("Here is the last picture.");
    session.compact("Summary: the margins are aligned.", kept_turns);
    let pasted: Vec<_> = (8..12).map(|seed| Picture::png(200, 200, seed)).collect();
    session.prompt_with_images("Now compare these icons.", &pasted);
    session.reply("The icons match.");
    session.work(6, 9000);
    session.mark_leaf();
    session
}

/// The client was stopped after a result, before the model answered.
fn open_loop() -> Claude {
    let mut session = Claude::new(4);
    session.work(8, 9000);
    session.prompt("Run the slow suite.");
    session.think();
    session.call("make slow", &filler::output("slow", 9000));
    session
}
