//! `prune --by value`, `prune --stdin` and `measure`.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::session;
use crate::support::claude::Claude;
use crate::support::conversation::{Conversation, Format};
use crate::support::filler;
use crate::support::home::{Home, Run, VAC};

fn source(name: &str) -> String {
    (0..150).map(|line| format!("    let value = compute({name:?}, {line}) + offset;\n")).collect()
}

fn read(conversation: &mut Claude, name: &str) {
    conversation.tool(
        "Read",
        json!({ "file_path": format!("/project/{name}.rs") }),
        json!(source(name)),
        json!({}),
    );
}

pub fn piped(home: &Home, words: &[&str], input: &[u8]) -> Run {
    let mut command = home.command(VAC);
    let mut child = command
        .args(words)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    Run::new(words.join(" "), &child.wait_with_output().unwrap())
}

#[test]
fn value_keeps_the_file_in_work_and_the_names_of_what_goes_inside_one_turn() {
    let (home, mut conversation) = (Home::new(), Claude::new(1));
    conversation.prompt("Fix it.");
    read(&mut conversation, "working");
    conversation.call("deploy", &format!("{}created job_48151623\n", "all is well so far\n".repeat(500)));
    for other in 0..12 {
        read(&mut conversation, &format!("other{other}"));
    }
    conversation.edit_file("/project/working.rs", "", "let a = 1;", "let a = 2;");
    (0..3).for_each(|step| conversation.call("make", &filler::output(&step.to_string(), 3000)));
    let saved = conversation.save(home.path());

    let receipt =
        home.vac(&["prune", &saved.id, "--free", "40", "--apply", "--json"]).succeeds().json()["sessions"][0]
            .take();
    let share = receipt["tokens_after"].as_f64().unwrap() / receipt["tokens_before"].as_f64().unwrap();
    assert!((0.58..=0.61).contains(&share), "{share}");
    assert!(
        receipt["cache"]["payback_requests"].as_u64() > Some(0) && receipt["cuts"][0]["reason"].is_string()
    );
    let holds = |text: &str| saved.text().contains(&json!(text).to_string());
    assert!(holds(&source("working")) && !holds(&source("other0")));
    assert!((0..3).all(|step| holds(&filler::output(&step.to_string(), 3000))));
    assert!(saved.text().contains("job_48151623") && !saved.text().contains("all is well"));
}

#[test]
fn a_repeated_read_goes_first() {
    let (home, mut conversation) = (Home::new(), Claude::new(1));
    conversation.prompt("Look.");
    ["a", "b", "c", "c"].iter().for_each(|name| read(&mut conversation, name));
    (0..3).for_each(|_| conversation.call("true", "ok"));
    let saved = conversation.save(home.path());
    let receipt = home.vac(&["prune", &saved.id, "--free", "5", "--apply", "--json"]).json();
    assert_eq!(receipt["sessions"][0]["cuts"][0]["reason"], "superseded");
    assert!(
        ["a", "b", "c"]
            .iter()
            .all(|name| saved.text().matches(&json!(source(name)).to_string()).count() == 1)
    );
}

#[test]
fn an_excerpt_that_is_cut_again_still_recalls_the_whole_original() {
    let (home, mut conversation) = (Home::new(), Claude::new(1));
    conversation.prompt("Look.");
    read(&mut conversation, "only");
    (0..3).for_each(|_| conversation.call("true", "ok"));
    let saved = conversation.save(home.path());
    let sizes = [3, 3, 50].map(|share| {
        home.vac(&["prune", &saved.id, "--free", &share.to_string(), "--apply"]).succeeds();
        assert_eq!(saved.text().matches("vac recall").count(), 1);
        saved.read().len()
    });
    assert!(sizes[0] > sizes[1] && sizes[1] > sizes[2]);
    assert_eq!(home.vac(&["recall", &crate::first_reference(&saved), "--full"]).stdout, source("only"));
}

pub fn messages() -> Value {
    let mut messages = vec![json!({ "role": "user", "content": "Fix it. The password is hunter2" })];
    for step in 0..8 {
        let call = json!({ "type": "tool_use", "id": format!("c{step}"), "name": "Bash", "input": { "command": format!("make step-{step}") } });
        messages.push(json!({ "role": "assistant", "content": [{ "type": "thinking", "thinking": "", "signature": "c2ln" }, call] }));
        let output = filler::output(&format!("output {step}"), 4000);
        messages.push(json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": format!("c{step}"), "content": output }] }));
    }
    messages.into()
}

#[test]
fn stdin_gives_messages_decisions_and_statistics_and_stores_nothing() {
    let home = Home::new();
    let pruned = piped(
        &home,
        &["prune", "--stdin", "--free", "30"],
        format!("\u{feff}{:#}\r\n", messages()).as_bytes(),
    )
    .succeeds()
    .json();
    let share = pruned["stats"]["tokens_after"].as_f64().unwrap()
        / pruned["stats"]["tokens_before"].as_f64().unwrap();
    assert!((0.66..=0.71).contains(&share), "{share}");
    assert_eq!(
        (&pruned["decisions"][0]["action"], &pruned["decisions"][7]["reason"]),
        (&json!("shorten"), &json!("pinned"))
    );
    assert_eq!((&pruned["messages"][0], &pruned["messages"][16]), (&messages()[0], &messages()[16]));
    assert_eq!(pruned["messages"].to_string().matches("signature").count(), 1);
    assert!(home.snapshot("").is_empty());
}

#[test]
fn stdin_takes_the_flat_shape_too() {
    let pair = |step| {
        let (id, text) = (format!("c{step}"), filler::output(&format!("{step}"), 4000));
        [
            json!({ "role": "assistant", "text": "", "handle": "h", "toolUses": [{ "tool_use_id": id, "tool": "Bash", "input": {}, "text": text }] }),
            json!({ "role": "user", "text": "", "toolUses": [], "toolResults": [{ "tool_use_id": id, "text": text }] }),
        ]
    };
    let input: Value = (0..6).flat_map(pair).collect();
    let pruned = piped(&Home::new(), &["prune", "--stdin"], input.to_string().as_bytes()).succeeds().json()["messages"].take();
    assert!(pruned[0]["toolUses"][0]["text"].as_str().unwrap().contains("[vac cut"));
    assert_eq!(
        (&pruned[0]["toolUses"][0]["text"], &pruned[0]["handle"]),
        (&pruned[1]["toolResults"][0]["text"], &json!("h"))
    );
}

#[test]
fn malformed_stdin_is_named() {
    for (input, message) in [
        ("[{", "not a JSON array"),
        ("{}", "not a JSON array"),
        ("", "not a JSON array"),
        ("[{\"role\":\"user\"}]", "message 0"),
    ] {
        let run = piped(&Home::new(), &["prune", "--stdin"], input.as_bytes()).exits(2);
        assert!(run.stderr.contains(message) && run.stdout.is_empty(), "{run:?}");
    }
}

#[test]
fn measure_splits_the_context_as_it_is_now() {
    let home = Home::new();
    let saved = session(&home, Format::Claude, 1, 1);
    session(&home, Format::KiroFlat, 2, 2);
    home.vac(&["prune", &saved.id, "--apply"]).succeeds();
    let before = home.snapshot("");
    let (report, list) = (
        home.vac(&["measure", "--json"]).succeeds().json(),
        home.vac(&["list", "--sort", "updated", "--json"]).json(),
    );
    assert_eq!(report["recent"][0]["context_tokens"], list[0]["context_tokens"]);
    let parts = ["tool_traffic", "starting_context", "dialogue", "other"]
        .map(|part| report[format!("{part}_tokens")].as_u64().unwrap());
    assert!(
        parts.iter().sum::<u64>().abs_diff(report["context_tokens"].as_u64().unwrap()) < 50
            && parts[0] > parts[2]
    );
    let compacted =
        home.vac(&["compact", &saved.id, "--json"]).json()["sessions"][0]["tokens_after"].as_f64().unwrap();
    assert!((report["recent"][0]["tokens_after"].as_f64().unwrap() / compacted - 1.0).abs() < 0.02);
    assert!(home.snapshot("") == before);
}

#[test]
fn numbers_of_any_size_pass_through_stdin() {
    let json = r#"[{"role":"user","content":"hello","n":12345678901234567890123}]"#;
    let run = piped(&Home::new(), &["prune", "--stdin"], json.as_bytes()).succeeds();
    assert!(run.stdout.contains("12345678901234567890123"));
}
