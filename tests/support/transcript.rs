//! Any Claude Code transcript, opened for surgery. Untouched lines keep their bytes.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::claude::{extend, text_block};
use super::conversation::iso;
use super::filler;

pub struct Transcript {
    /// Each with its newline.
    pub lines: Vec<Vec<u8>>,
    /// What each line held before any direct change to `lines`.
    pub rows: Vec<Value>,
}

impl Transcript {
    pub fn parse(log: &[u8]) -> Self {
        let lines = log.split_inclusive(|&byte| byte == b'\n');
        let lines: Vec<_> = lines.map(<[u8]>::to_vec).collect();
        let parsed = lines.iter().map(|line| serde_json::from_slice(line));
        let rows = parsed.map(Result::unwrap_or_default).collect();
        Self { lines, rows }
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.lines.concat()
    }

    /// The lines from the root, or the last compaction, to the newest message.
    pub fn chain(&self) -> Vec<usize> {
        let mut unvisited: HashMap<&str, usize> = (self.rows.iter().enumerate())
            .filter_map(|(at, row)| Some((row["uuid"].as_str()?, at)))
            .collect();
        let leaf =
            (self.rows.iter()).rposition(|row| row["message"].is_object() && row["isSidechain"] != true);
        let parent = |&at: &usize| unvisited.remove(self.rows[at]["parentUuid"].as_str()?);
        let mut chain: Vec<_> = std::iter::successors(leaf, parent).collect();
        chain.reverse();
        chain
    }

    /// The chain, with the parallel calls and results that lie beside it.
    pub fn live(&self) -> Vec<usize> {
        let chain = self.chain();
        let message_id = |at: usize| self.rows[at]["message"]["id"].as_str();
        let messages: HashSet<_> = chain.iter().filter_map(|&at| message_id(at)).collect();
        let mut calls = HashSet::new();
        let mut live = Vec::new();
        for (at, row) in self.rows.iter().enumerate() {
            let block = &row["message"]["content"][0];
            if chain.contains(&at)
                || message_id(at).is_some_and(|id| messages.contains(id))
                || block["tool_use_id"].as_str().is_some_and(|id| calls.contains(id))
            {
                calls.extend(block["id"].as_str());
                live.push(at);
            }
        }
        live
    }

    /// Where a new assistant message starts. Where the session has enough of them, only those
    /// that come too late for the client to bridge a break before them.
    pub fn seams(&self) -> Vec<usize> {
        let mut messages = HashSet::new();
        let (mut all, mut late) = (Vec::new(), Vec::new());
        for link in self.chain().windows(2) {
            let (parent, at) = (link[0], link[1]);
            let row = &self.rows[at];
            let starts_message = is_reply(row) && messages.insert(&row["message"]["id"]);
            if starts_message && parent < at && self.rows[parent]["type"] != "assistant" {
                all.push(at);
                if self.time(at).duration_since(self.time(parent)) > SignedDuration::from_secs(5) {
                    late.push(at);
                }
            }
        }
        if late.len() >= 4 { late } else { all }
    }

    pub fn middle_seam(&self) -> usize {
        let seams = self.seams();
        assert!(!seams.is_empty(), "the transcript is too short to damage");
        seams[seams.len() / 2]
    }

    pub fn parent_of(&self, at: usize) -> usize {
        let parent = &self.rows[at]["parentUuid"];
        let found = self.rows.iter().rposition(|row| &row["uuid"] == parent);
        found.expect("the parent is in the file")
    }

    pub fn edit(&mut self, at: usize, change: impl FnOnce(&mut Value)) {
        change(&mut self.rows[at]);
        self.lines[at] = line(&self.rows[at]);
    }

    /// Links new rows into the chain ahead of a seam. They take the time of the row before them.
    pub fn insert(&mut self, seam: usize, rows: Vec<Value>) {
        let (parent, count) = (self.parent_of(seam), rows.len());
        let rows = self.linked(parent, rows, SignedDuration::ZERO);
        for (offset, mut row) in rows.into_iter().enumerate() {
            borrow_usage(&mut row, &self.rows[seam + offset]);
            self.lines.insert(seam + offset, line(&row));
            self.rows.insert(seam + offset, row);
        }
        let last = self.rows[seam + count - 1]["uuid"].clone();
        self.edit(seam + count, |row| row["parentUuid"] = last);
    }

    /// Continues the conversation with new rows.
    pub fn append(&mut self, rows: Vec<Value>) {
        let leaf = *self.chain().last().expect("the transcript has a message");
        let mut rows = self.linked(leaf, rows, SignedDuration::from_secs(10));
        let last_reply = self.rows[self.last_reply()].clone();
        for row in &mut rows {
            borrow_usage(row, &last_reply);
        }
        let last = rows.last().unwrap();
        let pointer =
            json!({"type": "last-prompt", "leafUuid": last["uuid"], "sessionId": last["sessionId"]});
        rows.push(pointer);
        self.lines.extend(rows.iter().map(line));
        self.rows.extend(rows);
    }

    /// The context size that the newest reply recorded.
    pub fn tokens(&self) -> u64 {
        let usage = &self.rows[self.last_reply()]["message"]["usage"];
        let parts = ["input", "cache_creation_input", "cache_read_input"];
        let count = |part: &&str| usage[format!("{part}_tokens")].as_u64();
        parts.iter().filter_map(count).sum()
    }

    fn last_reply(&self) -> usize {
        let mut chain = self.chain().into_iter();
        let found = chain.rfind(|&at| is_reply(&self.rows[at]));
        found.expect("the model has replied")
    }

    fn time(&self, at: usize) -> Timestamp {
        self.rows[at]["timestamp"].as_str().unwrap().parse().unwrap()
    }

    fn linked(&self, parent: usize, rows: Vec<Value>, gap: SignedDuration) -> Vec<Value> {
        let mut time = self.time(parent);
        let parent = &self.rows[parent];
        let mut previous = parent["uuid"].clone();
        let link = |fields| {
            time += gap;
            let uuid = filler::uuid(&format!("after {previous} among {}", self.rows.len()));
            let mut row = json!({
                "parentUuid": previous, "isSidechain": false, "uuid": uuid, "timestamp": iso(time),
                "cwd": parent["cwd"], "sessionId": parent["sessionId"],
                "version": parent["version"],
            });
            extend(&mut row, fields);
            previous = row["uuid"].clone();
            row
        };
        rows.into_iter().map(link).collect()
    }
}

/// An assistant row that the model wrote, unlike the client's own error rows.
pub fn is_reply(row: &Value) -> bool {
    row["type"] == "assistant" && row["message"]["model"] != "<synthetic>"
}

fn borrow_usage(row: &mut Value, neighbour: &Value) {
    if is_reply(row) && row["message"]["usage"].is_null() {
        row["message"]["model"] = neighbour["message"]["model"].clone();
        row["message"]["usage"] = neighbour["message"]["usage"].clone();
    }
}

fn line(row: &Value) -> Vec<u8> {
    format!("{row}\n").into_bytes()
}

pub fn user_row(content: Value) -> Value {
    json!({"type": "user", "message": {"role": "user", "content": content}})
}

/// Rows with the same `message` name belong to one API message.
pub fn assistant_row(message: &str, block: Value) -> Value {
    json!({"type": "assistant", "message": {
        "id": format!("msg_01{}", filler::hex(message, 22)), "type": "message",
        "role": "assistant", "content": [block],
    }})
}

pub fn reply_row(text: &str) -> Value {
    assistant_row(text, text_block(text))
}

/// A call and its result. The ids derive from `label`.
pub fn exchange(label: &str, tool: &str, input: Value, content: Value) -> [Value; 2] {
    let id = format!("toolu_01{}", filler::hex(label, 22));
    let call = json!({"type": "tool_use", "id": id, "name": tool, "input": input});
    let result = json!({"tool_use_id": id, "type": "tool_result", "content": content});
    [assistant_row(label, call), user_row(json!([result]))]
}
