use std::fs;
use std::time::SystemTime;

use serde_json::json;

use crate::support::conversation::{Format, write_dated};
use crate::support::filler;
use crate::support::home::Home;
use crate::{ids, session};

pub fn register(home: &Home, id: &str) {
    home.write(".claude/sessions/1.json", json!({ "pid": std::process::id(), "sessionId": id }).to_string());
}

#[test]
fn an_open_session_is_refused_and_a_copy_offered() {
    let home = Home::new();
    let saved = session(&home, Format::Claude, 1, 10);
    let before = saved.read();
    register(&home, &saved.id);
    assert_eq!(home.vac(&["list", "--json"]).json()[0]["active"], true);
    assert!(home.vac(&["prune", &saved.id, "--apply"]).exits(2).stderr.contains("--copy"));
    home.vac(&["archive", &saved.id, "--apply"]).exits(2);
    home.vac(&["prune", &saved.id, "--apply", "--copy"]).succeeds();
    home.vac(&["archive", &saved.id, "--apply", "--include-active"]).succeeds();
    assert_eq!(ids(&home.vac(&["archive", "--list", "--json"]).json()), [&saved.id]);
    assert!(saved.read() == before);
}

#[test]
fn evidence_of_a_client_that_is_gone_does_not_count() {
    let home = Home::new();
    let (claude, kiro) = (session(&home, Format::Claude, 1, 1), session(&home, Format::KiroFlat, 2, 1));
    let reused_pid =
        json!({ "pid": std::process::id(), "sessionId": claude.id, "procStart": "1", "startedAt": 1000 });
    home.write(".claude/sessions/1.json", reused_pid.to_string());
    fs::write(kiro.path.with_extension("lock"), json!({ "pid": std::process::id() }).to_string()).unwrap();
    assert_eq!(ids(&home.vac(&["prune", "--all", "--apply", "--json"]).json()["sessions"]).len(), 2);
}

#[test]
fn a_client_in_another_container_counts() {
    let home = Home::new();
    let saved = session(&home, Format::Claude, 1, 1);
    home.write(
        ".claude/sessions/7.json",
        json!({ "pid": 4194000, "sessionId": saved.id, "pidDomain": "linux:0:pid:[1]" }).to_string(),
    );
    home.vac(&["prune", &saved.id, "--apply"]).exits(2);
}

#[test]
fn a_kiro_directory_is_open_by_its_lock_and_unknown_while_fresh() {
    let home = Home::new();
    let saved = session(&home, Format::KiroDirectory, 1, 1);
    let lock = saved.path.with_file_name(".lock");
    fs::write(&lock, json!({ "pid": std::process::id() }).to_string()).unwrap();
    assert!(home.vac(&["prune", &saved.id, "--apply"]).exits(2).stderr.contains("is open"));
    fs::remove_file(lock).unwrap();
    write_dated(&saved.path, &saved.read(), SystemTime::now());
    assert!(home.vac(&["prune", &saved.id, "--apply"]).exits(2).stderr.contains("may be open"));
}

#[test]
fn force_leaves_the_turn_in_progress_alone() {
    let (home, mut conversation) = (Home::new(), Format::Claude.start(1));
    let output = filler::output("in progress", 9000);
    conversation.work(3, 9000);
    conversation.prompt("Go on.");
    conversation.call("make", &output);
    conversation.call("make again", "ok");
    let saved = conversation.save(home.path());
    register(&home, &saved.id);
    home.vac(&["prune", &saved.id, "--oldest", "100", "--force", "--apply"]).succeeds();
    assert_eq!(saved.text().matches("vac recall").count(), 3);
    assert!(saved.text().contains(&json!(output).to_string()));
}

#[test]
#[cfg(target_os = "linux")]
fn even_force_never_renames_over_a_log_that_is_held_open() {
    let home = Home::new();
    let saved = session(&home, Format::Claude, 1, 1);
    let _held = fs::File::options().append(true).open(&saved.path).unwrap();
    assert!(
        home.vac(&["prune", &saved.id, "--force", "--apply"]).exits(2).stderr.contains("open for writing")
    );
}

#[test]
fn upload_cursors_follow_their_line() {
    let home = Home::new();
    let saved = session(&home, Format::KiroDirectory, 1, 1);
    let (cursor, start_of_line) = (saved.path.with_file_name("publish.cursor"), || {
        saved.text().split_inclusive('\n').take(30).map(str::len).sum::<usize>()
    });
    let before = format!("{}:30", start_of_line());
    fs::write(&cursor, &before).unwrap();
    home.vac(&["prune", &saved.id, "--apply"]).succeeds();
    assert_eq!(fs::read_to_string(&cursor).unwrap(), format!("{}:30", start_of_line()));
    home.vac(&["undo", &saved.id, "--apply"]).succeeds();
    assert_eq!(fs::read_to_string(&cursor).unwrap(), before);
}
