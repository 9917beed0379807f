//! Runs the pinned Claude Code client in a throwaway home, against the stand-in.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use crate::request::Request;
use crate::rules;
use crate::stand_in::{Answer, StandIn};
use crate::support::conversation::Saved;
use crate::support::home::Home;

pub const API_KEY: &str = "dummy-key-for-a-test";
/// Only so that a hung client cannot hang the suite.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn program() -> PathBuf {
    let path = std::env::var_os("VAC_CLAUDE");
    let path = path.expect("VAC_CLAUDE names the client; scripts/real-client.sh sets it");
    std::path::absolute(path).unwrap()
}

pub fn working_directory(home: &Home) -> PathBuf {
    home.path().join("project")
}

/// `program`, in an environment that leads the client to the stand-in and nowhere else.
pub fn confined(home: &Home, program: impl AsRef<OsStr>, api: &StandIn) -> Command {
    let (project, temporary) = (working_directory(home), home.path().join("tmp"));
    fs::create_dir_all(&project).unwrap();
    fs::create_dir_all(&temporary).unwrap();
    let mut command = home.command(program);
    command
        .current_dir(project)
        .env("PATH", "/usr/bin:/bin")
        .env("LANG", "C.UTF-8")
        .env("TMPDIR", &temporary)
        .env("CLAUDE_CODE_TMPDIR", &temporary)
        .env("ANTHROPIC_BASE_URL", api.url())
        .env("ANTHROPIC_API_KEY", API_KEY)
        .env("HTTPS_PROXY", api.url())
        .env("NO_PROXY", "127.0.0.1")
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    command
}

/// Polls until `done`, and says whether that happened in time.
pub fn wait_until(mut done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if done() {
            return true;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    false
}

/// Whether the child ended well. One that hangs is killed.
pub fn finish(mut child: Child) -> bool {
    if !wait_until(|| child.try_wait().unwrap().is_some()) {
        child.kill().unwrap();
    }
    child.wait().unwrap().success()
}

pub fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap()).into()
}

/// What happened when the client resumed a session.
pub struct Resume {
    pub request: Option<Request>,
    /// The client compacted the session before it answered.
    pub summarised: bool,
    /// What the client printed, if it failed.
    failure: Option<String>,
}

impl Resume {
    /// Everything that would keep a user from carrying on.
    pub fn faults(&self) -> Vec<String> {
        let mut faults = match &self.request {
            Some(request) => rules::broken(request),
            None => vec!["the client sent no request".into()],
        };
        faults.extend(self.failure.iter().map(|text| format!("the client failed: {text}")));
        if self.summarised {
            faults.push("the client summarised the session".into());
        }
        faults
    }

    #[track_caller]
    pub fn accepted(self) -> Request {
        assert_eq!(self.faults(), [""; 0], "the session does not resume");
        self.request.unwrap()
    }
}

/// One more turn, which the client appends to the log.
pub fn take_turn(home: &Home, session: &Saved, prompt: &str, answer: Answer) -> Resume {
    let length_before = session.read().len();
    let output_path = home.path().join("client-output.txt");
    let output = File::create(&output_path).unwrap();
    let api = StandIn::start(answer);
    let child = confined(home, program(), &api)
        .args(["-p", prompt, "--resume", &session.id])
        .args(["--setting-sources", "user", "--strict-mcp-config"])
        .stdout(output.try_clone().unwrap())
        .stderr(output)
        .spawn()
        .expect("the client starts");
    let ended_well = finish(child);

    // Side requests, such as for a title, offer no tools.
    let is_main = |request: &Request| request.body.is_null() || request.body["tools"][0].is_object();
    let appended = session.read().split_off(length_before);
    Resume {
        request: api.stop().into_iter().find(is_main),
        summarised: String::from_utf8_lossy(&appended).contains(r#""subtype":"compact_boundary""#),
        failure: (!ended_well).then(|| read_lossy(&output_path)),
    }
}

/// Resumes, then takes back what the client appended.
pub fn peek(home: &Home, session: &Saved) -> Resume {
    let before = session.path.metadata().unwrap();
    let resume = take_turn(home, session, "Where were we?", Answer::PLAIN);
    let log = File::options().write(true).open(&session.path).unwrap();
    log.set_len(before.len()).unwrap();
    log.set_modified(before.modified().unwrap()).unwrap();
    resume
}
