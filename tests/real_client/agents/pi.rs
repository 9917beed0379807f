//! What is particular to pi: old versions, edits of its own, and the extension.

use serde_json::json;

use super::edits::worked;
use super::{Agent, FULL};
use crate::stand_in::Answer;
use crate::support::conversation::{Conversation, Format, records};
use crate::support::filler;
use crate::support::pi::{Pi, text};

#[test]
#[ignore = "needs the clients"]
fn every_version_resumes_after_its_calls_are_thinned_out() {
    for version in 1..=3 {
        let (agent, mut conversation) = (Agent::new(Format::Pi), Pi::new(1));
        conversation.version = version;
        conversation.work(3, 3000);
        conversation.compact("Three steps ran.", 2);
        conversation.prompt("Three at once.");
        conversation.calls(
            &["a", "b", "c"]
                .map(|name| ("bash", json!({ "command": name }), text(&filler::output(name, 3000)))),
        );
        conversation.reply("All ran.");
        if version == 3 {
            let edit = json!({ "type": "context_edit", "targetId": conversation.id_of(6), "replacement": { "content": [text("Edited.")] } });
            conversation.entries.push(edit);
        }
        let session = agent.save(&mut conversation);
        agent.apply(&session, &["compact", "--in-place", "--keep-tools", "2"]);
        let sent = agent.peek(&session).holding(&conversation.facts().dialogue()).text();
        assert_eq!(
            (sent.matches("\"tool_use\"").count(), sent.matches("vac recall").count()),
            (2, 3),
            "{version}"
        );
    }
}

#[test]
#[ignore = "needs the clients"]
fn the_extension_prunes_where_pi_would_summarise() {
    let agent = Agent::new(Format::Pi);
    let (session, dialogue) = worked(&agent, FULL);
    agent.home.vac(&["setup", "pi", "--apply"]).succeeds();
    let before = session.read();
    let sent = agent.resume(&session, "Go on.", Answer::PLAIN).holding(&dialogue).text();
    assert!(
        session.read().starts_with(&before)
            && sent.contains("Three steps ran.")
            && !sent.contains("\"thinking\"")
    );
    agent.home.vac(&["recall", &sent.split("vac recall ").nth(1).unwrap()[..12]]).succeeds();
    assert_eq!(
        agent.peek(&session).holding(&dialogue).text().matches("vac recall").count(),
        sent.matches("vac recall").count()
    );
    assert_eq!(agent.home.findings(&session.id), []);

    agent.apply(&session, &["compact", "--in-place"]);
    assert!(!agent.peek(&session).holding(&dialogue).text().contains("\"tool_use\""));
}

#[test]
#[ignore = "needs the clients"]
fn only_auto_mode_acts_on_a_hint() {
    for mode in ["hint", "auto"] {
        let agent = Agent::new(Format::Pi);
        let (session, dialogue) = worked(&agent, Answer::PLAIN);
        agent.home.vac(&["setup", "pi", "--apply"]).succeeds();
        agent.home.vac(&["config", "set", "advice.mode", mode, "--yes"]).succeeds();
        agent.resume(&session, "Finish.", Answer { input_tokens: 80_000, ..Answer::PLAIN }).accepted();
        let compactions = records(&session.read()).iter().filter(|entry| entry["fromHook"] == true).count();
        let outcome =
            if mode == "auto" { (1, "The last hook freed") } else { (0, "The last hook gave a hint") };
        assert!(
            compactions == outcome.0 && agent.home.vac(&["advise", &session.id]).stdout.contains(outcome.1),
            "{mode}"
        );
        assert!(!agent.peek(&session).holding(&dialogue).text().contains("good moment"));
    }
}

#[test]
#[ignore = "needs the clients"]
fn a_running_pi_keeps_edits_away_from_its_directory() {
    let agent = Agent::new(Format::Pi);
    let (session, _) = worked(&agent, Answer::PLAIN);
    let api = crate::stand_in::StandIn::start(Answer::PLAIN);
    let mut command = agent.command(&api);
    command.args(["--mode", "rpc", "--session", session.path.to_str().unwrap()]);
    let mut child =
        command.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::null()).spawn().unwrap();
    assert!(crate::client::wait_until(|| agent
        .home
        .vac(&["prune", &session.id])
        .stderr
        .contains("pi runs in its directory")));
    drop(child.stdin.take());
    crate::client::finish(child);
    api.stop();
    agent.home.vac(&["prune", &session.id]).succeeds();
}
