//! A copy of one session in a throwaway home, where vac and the client take turns on it.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use walkdir::WalkDir;

use crate::binding::Bindings;
use crate::client::{self, Resume};
use crate::dialogue::Dialogue;
use crate::request::Request;
use crate::samples::Sample;
use crate::support::claude::slug;
use crate::support::conversation::{Saved, write_dated};
use crate::support::home::{Finding, Home};

pub struct Stage {
    pub home: Home,
    pub session: Saved,
}

impl Stage {
    pub fn new(sample: &Sample) -> Self {
        let home = Home::new();
        let project = slug(client::working_directory(&home).to_str().unwrap());
        let folder = home.path().join(".claude/projects").join(project);
        let path = folder.join(format!("{}.jsonl", sample.id));
        fs::create_dir_all(folder).unwrap();
        write_dated(&path, &sample.log, SystemTime::now() - Duration::from_secs(3600));
        if let Some(source) = &sample.source {
            copy_side_files(&source.with_extension(""), &path.with_extension(""));
        }
        let id = sample.id.clone();
        Self { home, session: Saved { id, path } }
    }

    /// Runs a vac command on the session with `--apply`, and returns its report.
    #[track_caller]
    pub fn apply(&self, command: &[&str]) -> Value {
        let arguments = [command, &[&self.session.id, "--apply", "--json"]].concat();
        self.home.vac(&arguments).succeeds().json()
    }

    #[track_caller]
    pub fn run_fix(&self, finding: &Finding) {
        assert!(finding.fix.starts_with("vac "), "{finding:?}");
        self.home.shell(&finding.fix).succeeds();
    }

    #[track_caller]
    pub fn findings(&self) -> Vec<Finding> {
        self.home.findings(&self.session.id)
    }

    #[track_caller]
    pub fn finding(&self, code: &str) -> Finding {
        let mut findings = self.findings();
        match findings.iter().position(|finding| finding.code == code) {
            Some(at) => findings.swap_remove(at),
            None => panic!("doctor does not report {code}, only {findings:#?}"),
        }
    }

    pub fn peek(&self) -> Resume {
        client::peek(&self.home, &self.session)
    }

    #[track_caller]
    pub fn assert_log_is(&self, bytes: &[u8], complaint: &str) {
        assert!(self.session.read() == bytes, "{complaint}");
    }

    /// What the client sends now. A real session that does not resume gives nothing to judge by.
    pub fn baseline(&self, sample: &Sample) -> Option<Baseline> {
        let resume = self.peek();
        let faults = resume.faults();
        if sample.source.is_some() && !faults.is_empty() {
            println!("{} does not resume as it is: {faults:?}", sample.name);
            return None;
        }
        Some(Baseline::new(&self.session.read(), resume.accepted()))
    }
}

/// The request for a session before vac touched it.
pub struct Baseline {
    pub request: Request,
    pub dialogue: Dialogue,
    pub bindings: Bindings,
}

impl Baseline {
    pub fn new(log: &[u8], request: Request) -> Self {
        let mut bindings = Bindings::default();
        bindings.trust(&request);
        Self { dialogue: Dialogue::sent(log, &request), bindings, request }
    }

    /// The request breaks no rule, that of thinking included.
    #[track_caller]
    pub fn valid(&self, resume: Resume) -> Request {
        let request = resume.accepted();
        assert_eq!(self.bindings.broken(&request), [""; 0]);
        request
    }

    /// The request is valid and holds all the dialogue.
    #[track_caller]
    pub fn whole(&self, resume: Resume) -> Request {
        let request = self.valid(resume);
        self.dialogue.assert_in(&request);
        request
    }
}

fn copy_side_files(from: &Path, to: &Path) {
    for entry in WalkDir::new(from).into_iter().flatten() {
        let target = to.join(entry.path().strip_prefix(from).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir_all(target).unwrap();
        } else {
            fs::write(target, fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}
