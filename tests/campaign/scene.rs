//! A home in which one command is about to write, and what has to hold whatever happens to it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::codex::Codex;
use crate::support::conversation::{Conversation, Format, Saved, write_dated};
use crate::support::home::{Home, VAC, copy_tree};
use crate::support::pictures::Picture;

#[derive(Clone, Copy, Debug)]
pub enum Subject {
    Plain(Format),
    CompressedCodex,
    /// A Codex log that a fork points into.
    CodexBase,
}

/// What has been done before, and the command.
type Script = (&'static [&'static str], &'static str);

const SCRIPTS: [Script; 10] = [
    (&[], "clean ID --keep 0"),
    (&[], "clean --all --unsent --no-backup"),
    (&["clean ID --keep 0"], "prune ID"),
    (&[], "compact ID"),
    (&[], "compact ID --in-place"),
    (&[], "repair ID"),
    (&["prune ID"], "undo ID"),
    (&["prune ID"], "archive --older-than 1h"),
    (&["prune ID", "archive --older-than 1h"], "restore --all"),
    (&["prune ID"], "gc --backups-older-than 0s"),
];

pub fn all() -> Vec<(Subject, Script)> {
    let subjects =
        Format::ALL.map(Subject::Plain).into_iter().chain([Subject::CompressedCodex, Subject::CodexBase]);
    subjects.flat_map(|subject| SCRIPTS.map(|script| (subject, script))).collect()
}

pub struct Scene {
    pub home: Home,
    pub session: Saved,
    pub subject: Subject,
    pub line: &'static str,
    /// The agent's files before vac first ran.
    pristine: BTreeMap<PathBuf, Vec<u8>>,
    /// The log before and after the command, if it is there.
    versions: [Option<Vec<u8>>; 2],
    kept: Home,
    /// How long the command takes if it is left alone.
    pub duration: Duration,
}

fn talk(conversation: &mut dyn Conversation) {
    conversation.work(2, 4000);
    conversation.compact("Two steps ran.", 1);
    conversation.prompt_with_images("Look.", &[Picture::png(40, 40, 1)]);
    conversation.reply("Seen.");
    conversation.work(6, 4000);
}

fn lay_out(home: &Home, subject: Subject, is_torn: bool) -> Saved {
    let mut conversation = if let Subject::Plain(format) = subject { format } else { Format::Codex }.start(1);
    talk(conversation.as_mut());
    let mut session = conversation.save(home.path());
    if is_torn {
        session.overwrite(&[&session.read()[..], b"{\"torn\":"].concat());
    }
    match subject {
        Subject::Plain(_) => {}
        Subject::CompressedCodex => {
            let packed = session.path.with_extension("jsonl.zst");
            write_dated(
                &packed,
                &zstd::encode_all(&session.read()[..], 3).unwrap(),
                conversation.facts().last_used,
            );
            fs::remove_file(std::mem::replace(&mut session.path, packed)).unwrap();
        }
        Subject::CodexBase => {
            let mut base = Codex::new(1);
            talk(&mut base);
            base.fork(2).save(home.path());
        }
    }
    session
}

fn content(path: &std::path::Path) -> Option<Vec<u8>> {
    let bytes = fs::read(path).ok()?;
    Some(if path.extension() == Some("zst".as_ref()) { zstd::decode_all(&bytes[..]).unwrap() } else { bytes })
}

impl Scene {
    pub fn new((subject, (before, line)): (Subject, Script)) -> Self {
        let home = Home::new();
        let session = lay_out(&home, subject, line.starts_with("repair"));
        let pristine = home
            .snapshot("")
            .into_keys()
            .map(|path| (path.clone(), content(&home.path().join(path)).unwrap()))
            .collect();
        let mut scene = Self {
            home,
            session,
            subject,
            line,
            pristine,
            versions: [None, None],
            kept: Home::new(),
            duration: Duration::ZERO,
        };
        before.iter().for_each(|line| scene.run(line));
        copy_tree(scene.home.path(), scene.kept.path());
        let (old, start) = (scene.log(), Instant::now());
        scene.run(line);
        (scene.duration, scene.versions) = (start.elapsed(), [old, scene.log()]);
        scene.reset();
        scene
    }

    pub fn reset(&self) {
        copy_tree(self.kept.path(), self.home.path());
    }

    pub fn arguments(&self, line: &str) -> Vec<String> {
        line.replace("ID", &self.session.id).split(' ').chain(["--apply"]).map(String::from).collect()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.home.command(VAC);
        command.args(self.arguments(line)).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    #[track_caller]
    fn run(&self, line: &str) {
        self.home.vac(&self.arguments(line).iter().map(String::as_str).collect::<Vec<_>>()).succeeds();
    }

    pub fn log(&self) -> Option<Vec<u8>> {
        content(&self.session.path)
    }

    pub fn assert_old_or_new(&self, blow: &str) {
        assert!(self.versions.contains(&self.log()), "{}", self.name(blow));
    }

    fn name(&self, blow: &str) -> String {
        format!("{:?}, `{}`, {blow}", self.subject, self.line)
    }

    /// The commands that a user would reach for give back every byte, and leave no litter.
    pub fn assert_nothing_lost(&self, blow: &str) {
        println!("{}", self.name(blow));
        let findings = self.home.vac(&["doctor", "--json"]).stdout;
        assert!(!findings.contains("missing-base"), "a fork has lost its base");
        self.run("gc");
        self.run("restore --all");
        while self.home.vac(&["undo", &self.session.id, "--apply", "--json"]).succeeds().json()["sessions"][0]
            ["changes"][0]
            .is_string()
        {}
        for (path, bytes) in &self.pristine {
            assert!(
                content(&self.home.path().join(path)).as_ref() == Some(bytes),
                "{} differs",
                path.display()
            );
        }
        for path in self.home.snapshot("").keys() {
            assert!(
                path.extension().is_none_or(|kind| kind != "vac-tmp" && kind != "pending"),
                "{} is left",
                path.display()
            );
        }
        let listed = self.home.vac(&["list", "--json"]).succeeds().json();
        for copy in
            listed.as_array().unwrap().iter().filter(|row| row["title"].to_string().contains("vac copy"))
        {
            let mut findings = self.home.findings(copy["id"].as_str().unwrap());
            // A copy that was made before the repair has its source's damage.
            let is_torn =
                |code: &str| self.line.starts_with("repair") && ["torn-tail", "bad-line"].contains(&code);
            findings.retain(|finding| !is_torn(&finding.code));
            assert_eq!(findings, []);
        }
    }
}
