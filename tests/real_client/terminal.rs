//! Opens a session in the client's terminal interface, on a pseudo-terminal from `script`.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::client;
use crate::stand_in::{Answer, StandIn};
use crate::support::conversation::Saved;
use crate::support::home::Home;

const LAUNCH: &str = r#"stty rows 50 cols 120; exec "$CLIENT" --resume "$SESSION""#;

/// Waits for `word` to be drawn. The error holds what was drawn instead.
pub fn shows(home: &Home, session: &Saved, word: &str) -> Result<(), String> {
    skip_first_run_dialogs(home);
    let screen = home.path().join("screen.txt");
    let api = StandIn::start(Answer::PLAIN);
    let arguments: &[&str] = if cfg!(target_os = "linux") {
        &["-qefc", LAUNCH, "/dev/null"]
    } else {
        &["-q", "/dev/null", "sh", "-c", LAUNCH]
    };
    let mut child = client::confined(home, "script", &api)
        .args(arguments)
        .env("CLIENT", client::program())
        .env("SESSION", &session.id)
        .env("TERM", "xterm-256color")
        .stdin(Stdio::piped())
        .stdout(File::create(&screen).unwrap())
        .spawn()
        .expect("`script` is installed");

    let mut keyboard = child.stdin.take().unwrap();
    let is_drawn = || client::read_lossy(&screen).contains(word);
    client::wait_until(|| is_drawn() || child.try_wait().unwrap().is_some());
    // Ctrl-C quits when pressed twice, once the client is listening.
    client::wait_until(|| keyboard.write_all(b"\x03").is_err() || child.try_wait().unwrap().is_some());
    client::finish(child);
    api.stop();
    if is_drawn() { Ok(()) } else { Err(client::read_lossy(&screen)) }
}

fn skip_first_run_dialogs(home: &Home) {
    let project = client::working_directory(home).display().to_string();
    let state = json!({
        "hasCompletedOnboarding": true,
        "theme": "dark",
        "customApiKeyResponses": {"approved": [client::API_KEY], "rejected": []},
        "projects": {project: {"hasTrustDialogAccepted": true}},
    });
    home.write(".claude.json", state.to_string());
}
