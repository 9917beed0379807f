//! Kiro's own rules for a log, written as types so that they share nothing with the adapter.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(tag = "kind", content = "data")]
enum Entry {
    Prompt(Message),
    AssistantMessage(Message),
    ToolResults { message_id: String, content: Vec<Block>, results: HashMap<String, Twin> },
    Compaction { summary: String, strategy: HashMap<String, Value>, messages_snapshot: Vec<Kept> },
    CancelledPrompt,
    Clear,
}

#[derive(Deserialize)]
struct Message {
    message_id: String,
    content: Vec<Block>,
}

#[derive(Deserialize)]
struct Kept {
    role: String,
    content: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", content = "data", rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Block {
    Text(String),
    Json(Value),
    Image(Image),
    Thinking { text: String },
    ToolUse { tool_use_id: String, name: String, input: Value },
    ToolResult { tool_use_id: String, content: Vec<Block>, status: String },
}

#[derive(Deserialize)]
struct Image {
    format: String,
    source: Bytes,
}

#[derive(Deserialize)]
struct Bytes {
    data: Vec<u8>,
}

#[derive(Deserialize)]
struct Twin {
    #[serde(deserialize_with = "Value::deserialize")]
    tool: Value,
    result: Outcome,
}

#[derive(Deserialize)]
enum Outcome {
    Success { items: Vec<TwinItem> },
    Error(Value),
    Cancelled,
}

#[derive(Deserialize)]
enum TwinItem {
    Text(String),
    Json(Value),
    Image(Image),
}

fn lines(log: &[u8]) -> impl Iterator<Item = Value> {
    let text = str::from_utf8(log).expect("the log is UTF-8");
    assert!(text.is_empty() || text.ends_with('\n'), "the log ends in a newline");
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

/// Every line has the schema, both copies of a result agree, and the live roles alternate.
pub fn check_flat(log: &[u8]) {
    let mut live: Vec<bool> = Vec::new();
    for line in lines(log) {
        assert_eq!(line["version"], "v1");
        match serde_json::from_value(line).unwrap() {
            Entry::Prompt(_) => live.push(true),
            Entry::AssistantMessage(message) => {
                assert!(!message.content.is_empty());
                live.push(false);
            }
            Entry::ToolResults { content, results, .. } => {
                content.iter().for_each(|block| check_twin(block, &results));
                live.push(true);
            }
            Entry::Compaction { messages_snapshot, .. } => {
                live = messages_snapshot.iter().map(|kept| kept.role == "user").collect()
            }
            Entry::CancelledPrompt => _ = live.pop_if(|is_user| *is_user),
            Entry::Clear => live.clear(),
        }
    }
    assert!(live.iter().enumerate().all(|(at, is_user)| *is_user == (at % 2 == 0)), "roles: {live:?}");
}

fn check_twin(block: &Block, twins: &HashMap<String, Twin>) {
    let Block::ToolResult { tool_use_id, content, .. } = block else { return };
    let Some(Twin { result: Outcome::Success { items }, .. }) = twins.get(tool_use_id) else { return };
    assert_eq!(content.len(), items.len());
    assert!(content.iter().zip(items).all(|pair| match pair {
        (Block::Text(sent), TwinItem::Text(twin)) => sent == twin,
        (Block::Json(sent), TwinItem::Json(twin)) => sent == twin,
        (Block::Image(sent), TwinItem::Image(twin)) =>
            (&sent.format, &sent.source.data) == (&twin.format, &twin.source.data),
        _ => false,
    }));
}

/// Gives the ids, which an edit has to keep.
pub fn check_directory(log: &[u8]) -> Vec<String> {
    let check = |line: Value| {
        let payload = &line["payload"];
        if ["user", "assistant", "tool_result"].contains(&payload["type"].as_str().unwrap()) {
            assert!(payload["content"].is_string());
        }
        assert!(payload["type"] != "tool_result" || payload["success"].is_boolean());
        for image in payload["images"].as_array().into_iter().flatten() {
            assert!(image["data"].is_string() && image["mimeType"].is_string());
        }
        line["id"].as_str().unwrap().to_owned()
    };
    lines(log).map(check).collect()
}
