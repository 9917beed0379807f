//! What is particular to Codex: forks, its database, its lock and its hook.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::edits::worked;
use super::{Agent, FULL, Turn};
use crate::stand_in::{Answer, StandIn};
use crate::support::conversation::{Conversation, Format, Saved};
use crate::support::pictures::Picture;

fn newest_log(agent: &Agent, other_than: &[&Saved]) -> Saved {
    let listed = agent.home.vac(&["list", "--json"]).succeeds().json();
    let is_new = |row: &&Value| other_than.iter().all(|other| row["path"] != other.path.to_str().unwrap());
    let row = listed.as_array().unwrap().iter().find(is_new).unwrap();
    Saved { id: row["id"].as_str().unwrap().into(), path: row["path"].as_str().unwrap().into() }
}

#[track_caller]
fn fork(agent: &Agent, session: &Saved) -> Turn {
    let turn =
        agent.try_run(&["exec", "--skip-git-repo-check", "fork", &session.id, "In the fork."], Answer::PLAIN);
    turn.unwrap_or_else(|output| panic!("the fork failed: {output}"))
}

/// `codex app-server`, which is what the terminal interface talks to.
struct Server {
    child: Child,
    replies: BufReader<ChildStdout>,
    api: Option<StandIn>,
}

impl Server {
    fn start(agent: &Agent) -> Self {
        let api = StandIn::start(Answer::PLAIN);
        let mut child = agent
            .command(&api)
            .arg("app-server")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut server =
            Self { replies: BufReader::new(child.stdout.take().unwrap()), child, api: Some(api) };
        server.ask("initialize", json!({ "clientInfo": { "name": "test", "version": "0" }, "capabilities": { "experimentalApi": true } }));
        writeln!(server.child.stdin.as_mut().unwrap(), "{}", json!({ "method": "initialized" })).unwrap();
        server
    }

    #[track_caller]
    fn ask(&mut self, method: &str, params: Value) -> Value {
        writeln!(
            self.child.stdin.as_mut().unwrap(),
            "{}",
            json!({ "id": 1, "method": method, "params": params })
        )
        .unwrap();
        let mut messages =
            (&mut self.replies).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        let mut reply = messages.find(|message| message["id"] == 1).unwrap();
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    /// The turns on screen, newest first.
    fn turns(&mut self, session: &Saved) -> Vec<Value> {
        self.ask("thread/resume", json!({ "threadId": session.id, "excludeTurns": true }));
        self.ask("thread/turns/list", json!({ "threadId": session.id, "limit": 100 }))["data"]
            .as_array()
            .unwrap()
            .clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        _ = self.child.wait();
        self.api.take().map(StandIn::stop);
    }
}

#[test]
#[ignore = "needs the clients"]
fn a_log_that_shrank_by_megabytes_can_be_forked_and_shows_every_turn() {
    let (agent, mut conversation) = (Agent::new(Format::Codex), Format::Codex.start(1));
    conversation.prompt_with_images("Look.", &[Picture::noisy(600, 600, 1)]);
    conversation.reply("Seen.");
    (0..3).for_each(|round| {
        conversation.prompt_with_images(&format!("Look {round}."), &[Picture::noisy(600, 600, 2)]);
        conversation.reply("Seen again.");
        conversation.compact("More pictures.", 1);
    });
    let session = agent.save(conversation.as_mut());
    agent.resume(&session, "First.", Answer::PLAIN);
    let shown = Server::start(&agent).turns(&session).len();
    let receipt = agent.apply(&session, &["clean", "--keep", "0"]);
    assert!(receipt["bytes_after"].as_u64().unwrap() + 3_000_000 < receipt["bytes_before"].as_u64().unwrap());

    let dialogue = [conversation.facts().dialogue(), vec!["First.".into()]].concat();
    agent.aside(|| fork(&agent, &session).holding(&dialogue));
    agent.resume(&session, "Second.", Answer::PLAIN);
    assert_eq!(Server::start(&agent).turns(&session).len(), shown + 1);
    fork(&agent, &session).holding(&[dialogue, vec!["Second.".into()]].concat());
}

#[test]
#[ignore = "needs the clients"]
fn a_fork_and_its_base_are_pruned_without_a_byte_of_the_base_moving() {
    let agent = Agent::new(Format::Codex);
    let (base, dialogue) = worked(&agent, Answer::PLAIN);
    fork(&agent, &base);
    let forked = newest_log(&agent, &[&base]);
    agent.resume(&base, "Only in the base.", FULL);
    let (before, sent, shown) =
        (base.read(), agent.peek(&forked).text(), Server::start(&agent).turns(&forked).len());

    let receipt = agent.apply(&base, &["prune"]);
    assert!(base.read().starts_with(&before) && receipt["remarks"].to_string().contains(&forked.id));
    let after = agent.peek(&forked).holding(&dialogue).text();
    assert!(after.len() == sent.len() && !after.contains("Only in the base."));
    let pruned = agent.resume(&base, "Go on.", Answer::PLAIN).holding(&dialogue).text();
    assert!(pruned.contains("vac recall") && pruned.len() + 30_000 < sent.len());
    assert_eq!(pruned.matches("<permissions instructions>").count(), 1);

    let before = base.read();
    agent.apply(&forked, &["compact", "--in-place"]);
    let compacted =
        agent.peek(&forked).holding(&[dialogue.clone(), vec!["In the fork.".into()]].concat()).text();
    assert!(
        base.read() == before
            && !compacted.contains("function_call")
            && !compacted.contains("Only in the base.")
    );
    agent.home.vac(&["recall", &compacted.split("vac recall ").nth(1).unwrap()[..12]]).succeeds();

    agent.apply(&base, &["undo"]);
    agent.apply(&forked, &["undo"]);
    assert_eq!(agent.peek(&forked).text().len(), sent.len());
    assert_eq!(Server::start(&agent).turns(&forked).len(), shown);
    assert!(
        !agent
            .peek(&base)
            .holding(&[dialogue.clone(), vec!["Go on.".into()]].concat())
            .text()
            .contains("vac recall")
    );

    assert_eq!(Server::start(&agent).turns(&base).len(), shown + 1);

    assert!(agent.home.vac(&["archive", &base.id, "--apply"]).exits(3).stderr.contains(&forked.id));
    agent.home.vac(&["archive", &base.id, &forked.id, "--apply"]).succeeds();
    agent.apply(&forked, &["restore"]);
    agent.peek(&forked).holding(&dialogue);
    assert_eq!(Server::start(&agent).turns(&forked).len(), shown);
}

#[test]
#[ignore = "needs the clients"]
fn a_reverted_thread_is_one_session_in_two_files() {
    let agent = Agent::new(Format::Codex);
    let (first, dialogue) = worked(&agent, Answer::PLAIN);
    agent.resume(&first, "A mistake.", Answer::PLAIN);
    let mut server = Server::start(&agent);
    let turn = server.turns(&first)[0]["id"].take();
    server.ask("thread/revert", json!({ "threadId": first.id, "beforeTurnId": turn }));
    drop(server);

    let (session, before) = (newest_log(&agent, &[&first]), first.read());
    assert_eq!((&session.id, agent.home.vac(&["list", "--json"]).json()[1].is_null()), (&first.id, true));
    agent.apply(&session, &["compact", "--in-place"]);
    agent.apply(&session, &["archive"]);
    assert!(!first.path.exists() && !session.path.exists());
    agent.apply(&session, &["restore"]);
    let sent = agent.peek(&session).holding(&dialogue).text();
    assert!(first.read() == before && !sent.contains("A mistake.") && !sent.contains("function_call"));
}

#[test]
#[ignore = "needs the clients"]
fn an_open_thread_is_refused_even_with_force() {
    let agent = Agent::new(Format::Codex);
    let (session, _) = worked(&agent, Answer::PLAIN);
    let mut server = Server::start(&agent);
    server.turns(&session);
    assert_eq!(agent.home.vac(&["list", "--json"]).json()[0]["active"], true);
    for words in [&["prune"][..], &["prune", "--force"], &["archive"]] {
        agent.home.vac(&[words, &[&session.id, "--apply"]].concat()).exits(2);
    }
    assert!(!session.text().contains("vac recall"));
    drop(server);
    agent.apply(&session, &["prune"]);
}

#[test]
#[ignore = "needs the clients"]
fn a_compressed_log_is_edited_as_one_and_undone_after_codex_has_expanded_it() {
    let agent = Agent::new(Format::Codex);
    let (session, dialogue) = worked(&agent, Answer::PLAIN);
    fs::write(session.path.with_extension("jsonl.zst"), zstd::encode_all(&session.read()[..], 3).unwrap())
        .unwrap();
    fs::remove_file(&session.path).unwrap();
    agent.apply(&session, &["prune"]);
    assert!(agent.resume(&session, "Go on.", Answer::PLAIN).holding(&dialogue).text().contains("vac recall"));
    agent.apply(&session, &["undo"]);
    assert!(!agent.peek(&session).holding(&dialogue).text().contains("vac recall"));
}

#[test]
#[ignore = "needs the clients"]
fn a_legacy_rollback_takes_the_same_turns_from_vac_as_from_codex() {
    let (agent, mut conversation) = (Agent::new(Format::Codex), crate::support::codex::Codex::new(1));
    conversation.is_legacy = true;
    conversation.work(5, 3000);
    conversation.event(json!({ "type": "thread_rolled_back", "num_turns": 2 }));
    let session = agent.save(&mut conversation);
    let calls = agent.peek(&session).text().matches("\"function_call\"").count();
    assert_eq!(
        (calls, &agent.home.vac(&["analyze", &session.id, "--json"]).json()["by_tool"][0]["calls"]),
        (3, &json!(3))
    );
}

#[test]
#[ignore = "needs the clients"]
fn the_hook_gives_its_hint_and_the_model_never_sees_it() {
    let agent = Agent::new(Format::Codex);
    let (session, _) = worked(&agent, Answer::PLAIN);
    agent.home.vac(&["setup", "codex", "--apply"]).succeeds();
    let words = [
        "exec",
        "--dangerously-bypass-hook-trust",
        "--skip-git-repo-check",
        "resume",
        &session.id,
        "Finish.",
    ];
    agent
        .try_run(&words, Answer { input_tokens: 85_000, ..Answer::PLAIN })
        .unwrap_or_else(|output| panic!("{output}"));
    assert!(agent.home.vac(&["advise", &session.id]).stdout.contains("gave a hint"));
    assert!(!agent.peek(&session).text().contains("good moment"));
}

/// Codex cuts a long output short each time that it loads one from a line of its own.
#[test]
#[ignore = "needs the clients"]
fn a_snapshot_does_not_send_more_of_an_output_than_its_line_did() {
    let (agent, mut conversation) = (Agent::new(Format::Codex), crate::support::codex::Codex::new(1));
    conversation.work(4, 5000);
    conversation.work(3, 60_000);
    let base = agent.save(&mut conversation);
    agent.save(&mut conversation.fork(2));
    let before = agent.peek(&base).text().len();
    agent.apply(&base, &["prune", "--oldest", "3"]);
    let after = agent.peek(&base).accepted().text().len();
    assert!(after < before, "{before} {after}");
}

#[test]
#[ignore = "needs the clients"]
fn a_fork_at_the_newest_turn_knows_the_new_size() {
    let agent = Agent::new(Format::Codex);
    let (base, dialogue) = worked(&agent, FULL);
    agent.apply(&base, &["prune"]);
    let mut server = Server::start(&agent);
    let turn = server.turns(&base)[0]["id"].take();
    server.ask("thread/fork", json!({ "threadId": base.id, "lastTurnId": turn, "excludeTurns": true }));
    drop(server);
    agent.peek(&newest_log(&agent, &[&base])).holding(&dialogue);
}

#[test]
#[ignore = "needs the clients"]
fn an_older_version_resumes_although_codex_has_moved_the_thread_since() {
    for has_reverted in [true, false] {
        let agent = Agent::new(Format::Codex);
        let (session, dialogue) = worked(&agent, Answer::PLAIN);
        agent.apply(&session, &["archive", "--keep-originals", "--out", "old.tar.gz"]);
        let mut server = Server::start(&agent);
        let turn = server.turns(&session)[0]["id"].take();
        match has_reverted {
            true => server.ask("thread/revert", json!({ "threadId": session.id, "beforeTurnId": turn })),
            false => server.ask("thread/archive", json!({ "threadId": session.id })),
        };
        drop(server);
        agent.apply(&session, &["archive"]);
        agent.apply(&session, &["restore", "--from", "old.tar.gz"]);
        agent.peek(&session).holding(&dialogue);
    }
}
