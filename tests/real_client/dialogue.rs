//! What was said in a session, read from its log without vac's help.

use std::collections::HashSet;

use serde_json::Value;

use crate::request::{Request, blocks};
use crate::support::transcript::{Transcript, is_reply};

/// How the text begins that the client, not a person, puts in user rows.
const CLIENT_TEXT: [&str; 4] = ["<", "[Image", "[Request interrupted", "Caveat:"];
const OPENING_CHARS: usize = 40;

pub struct Dialogue {
    lines: Vec<Line>,
}

struct Line {
    text: String,
    is_prompt: bool,
}

impl Dialogue {
    /// Prompts, replies, answers and plans of the log, as far as `request` sends them.
    pub fn sent(log: &[u8], request: &Request) -> Self {
        let mut lines = said_in(log);
        let sent = request.text();
        lines.retain(|line| !line.text.is_empty() && sent.contains(&line.text));
        Self { lines }
    }

    /// The opening of each prompt, which is all that a hard prune promises to keep.
    pub fn prompt_openings(&self) -> Self {
        let prompts = self.lines.iter().filter(|line| line.is_prompt);
        let opening = |line: &Line| Line { text: opening(&line.text), is_prompt: true };
        Self { lines: prompts.map(opening).collect() }
    }

    pub fn missing_from(&self, request: &Request) -> Vec<String> {
        let sent = request.text();
        let missing = self.lines.iter().filter(|line| !sent.contains(&line.text));
        missing.map(|line| opening(&line.text)).collect()
    }

    #[track_caller]
    pub fn assert_in(&self, request: &Request) {
        assert_eq!(self.missing_from(request), [""; 0], "dialogue is missing");
    }
}

fn opening(text: &str) -> String {
    text.chars().take(OPENING_CHARS).collect()
}

fn said_in(log: &[u8]) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut say = |text: &Value, is_prompt| {
        let text = text.as_str().unwrap_or_default().trim().to_owned();
        if !(is_prompt && CLIENT_TEXT.iter().any(|start| text.starts_with(start))) {
            lines.push(Line { text, is_prompt });
        }
    };
    let mut asking_calls = HashSet::new();
    // What a subagent is told and answers is a tool's input and output to the session.
    for row in Transcript::parse(log).rows.into_iter().filter(|row| row["isSidechain"] != true) {
        if row["attachment"]["type"] == "queued_command" {
            let prompt = &row["attachment"]["prompt"];
            say(prompt.pointer("/0/text").unwrap_or(prompt), true);
        }
        let from_user = row["type"] == "user" && row["isMeta"] != true;
        if !from_user && !is_reply(&row) {
            continue;
        }
        for block in blocks(&row["message"]) {
            say(&block["text"], from_user);
            if block["name"] == "AskUserQuestion" || block["name"] == "ExitPlanMode" {
                asking_calls.insert(block["id"].to_string());
                say(&block["input"]["plan"], false);
            }
            if asking_calls.contains(&block["tool_use_id"].to_string()) {
                say(&block["content"], false);
            }
        }
    }
    lines
}

mod tests {
    use serde_json::json;

    use super::*;
    use crate::support::claude::Claude;
    use crate::support::conversation::Conversation;

    #[test]
    fn every_kind_of_dialogue_is_missed_and_tool_output_is_not() {
        let mut session = Claude::new(0);
        session.prompt("A prompt");
        session.call("ls", "Some output");
        session.queued_prompt("A queued prompt");
        session.question("Which?", "An answer");
        session.approved_plan("A plan");
        session.reply("A reply");
        let all = said_in(&session.log()).into_iter().map(|line| line.text);
        let all = all.collect::<Vec<_>>().join("\n");
        assert!(!all.contains("Some output"));

        let request = |text: &str| Request::of(json!([{"role": "user", "content": text}]));
        let dialogue = Dialogue::sent(&session.log(), &request(&all));
        dialogue.assert_in(&request(&all));
        for said in session.facts().dialogue() {
            let without = request(&all.replace(&said, ""));
            assert!(!dialogue.missing_from(&without).is_empty(), "{said}");
        }
    }
}
