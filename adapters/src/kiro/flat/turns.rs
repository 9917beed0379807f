//! The order of live messages: user and assistant in turn, each call answered by the next message.

use std::io;

use serde_json::{Value as Json, json};

use super::read::Message;
use super::schema::text_block;
use crate::intent::text_at;
use crate::json::Value;
use crate::lines::with_record;
use crate::{Code, Fault, Rewrite, Severity, Source, Span, model, note};

const GAP: &str = "filled a gap in the log here";

pub fn faults(live: &[&Message], log: &dyn Source) -> io::Result<Vec<Fault>> {
    let mut faults = Vec::new();
    for (position, message) in live.iter().enumerate() {
        let previous = position.checked_sub(1).map(|before| live[before]);
        let calls =
            previous.filter(|previous| !previous.is_user).map_or(&[][..], |previous| &previous.halves);
        let is_answered = |key| message.is_user && message.halves.iter().any(|(result, _)| *result == key);
        let unanswered = calls.iter().filter(|(key, _)| !is_answered(*key)).map(|(_, id)| text_at(log, *id));
        let unanswered = unanswered.collect::<io::Result<Vec<_>>>()?;
        let mut fault = |code, severity, detail, mend| {
            faults.push(Fault::new(code, severity, message.number, detail, mend))
        };

        if message.is_user == previous.is_some_and(|previous| previous.is_user) {
            let (detail, filler) = match (message.is_user, previous) {
                (true, _) => ("two user messages follow each other", Filler::Reply),
                (_, Some(_)) if !unanswered.is_empty() => {
                    ("two replies follow each other", Filler::Results(&unanswered))
                }
                (_, Some(_)) => ("two replies follow each other", Filler::Prompt),
                (_, None) => ("the conversation starts with a reply", Filler::Prompt),
            };
            fault(Code::BrokenAlternation, Severity::Error, detail, insert_before(message, &[filler]));
        } else if !unanswered.is_empty() {
            let mend = match message.halves.first() {
                Some(&(_, block)) => {
                    with_record(log, message.line, |entry| add_results(entry, block, &unanswered))?
                }
                None => insert_before(message, &[Filler::Results(&unanswered), Filler::Reply]),
            };
            fault(Code::CallWithoutResult, Severity::Warning, "a tool call has no result", mend);
        }
        // A snapshot may begin with the result of a call that was summarised.
        if message.is_user && !(position == 0 && message.in_snapshot) {
            for (_, block) in
                message.halves.iter().filter(|(key, _)| calls.iter().all(|(call, _)| call != key))
            {
                let mend = with_record(log, message.line, |entry| as_plain_blocks(entry.find(*block)))?;
                fault(Code::ResultWithoutCall, Severity::Warning, "a tool result answers no call", mend);
            }
        }
    }
    faults.extend(empty_messages(live, log));
    Ok(faults)
}

/// An empty user message goes, and the replies around it become one. Any other gets a note.
fn empty_messages(live: &[&Message], log: &dyn Source) -> Vec<Fault> {
    let adjoin = |a: &Message, b: &Message| {
        let gap = Span::from([a.line.end, b.line.start]);
        a.in_snapshot == b.in_snapshot
            && a.is_user != b.is_user
            && gap.len() < 100
            && log.read(gap).is_ok_and(|gap| gap.trim_ascii().is_empty())
    };
    let joins = |at: usize| {
        at > 0
            && at + 1 < live.len()
            && live[at].is_user
            && live[at].is_empty
            && adjoin(live[at - 1], live[at])
            && adjoin(live[at], live[at + 1])
    };
    let (mut faults, mut has_blocks) = (Vec::new(), false);
    for (at, message) in live.iter().enumerate() {
        let mend = if joins(at) {
            let (before, after) = (live[at - 1], live[at + 1]);
            has_blocks = !before.is_empty || (has_blocks && at >= 2 && joins(at - 2));
            Rewrite::replacing(
                Span::new(before.content.end - 1, after.content.start + 1),
                if has_blocks && !after.is_empty { "," } else { "" },
            )
        } else if !message.is_empty || joins(at + 1) || (at > 0 && joins(at - 1)) {
            continue;
        } else {
            Rewrite::replacing(
                message.content,
                format!("[{}]", text_block(&note::plain("left this message empty"))),
            )
        };
        faults.push(Fault::new(
            Code::BlankText,
            Severity::Warning,
            message.number,
            "a message is empty",
            mend,
        ));
    }
    faults
}

enum Filler<'a> {
    Prompt,
    Reply,
    /// What Kiro itself writes for calls that were interrupted.
    Results(&'a [String]),
}

fn cancelled_block(id: &str) -> Json {
    let content = [json!({ "kind": "text", "data": note::plain(note::NO_RESULT) })];
    json!({ "kind": "toolResult", "data": { "toolUseId": id, "content": content, "status": "error" } })
}

fn cancelled_copy() -> Json {
    json!({ "tool": null, "result": "Cancelled" })
}

fn insert_before(message: &Message, fillers: &[Filler]) -> Rewrite {
    let mut text = String::new();
    for filler in fillers {
        let gap = || json!([{ "kind": "text", "data": note::plain(GAP) }]);
        let (kind, role, content) = match filler {
            Filler::Prompt => ("Prompt", "user", gap()),
            Filler::Reply => ("AssistantMessage", "assistant", gap()),
            Filler::Results(ids) => {
                ("ToolResults", "user", ids.iter().map(|id| cancelled_block(id)).collect())
            }
        };
        let id = model::derived_uuid(format!("{kind}{}", message.span.start).as_bytes());
        let mut data = json!({ "message_id": id, "content": content });
        if let Filler::Results(ids) = filler {
            data["results"] = ids.iter().map(|id| (id.clone(), cancelled_copy())).collect();
        }
        text += &match message.in_snapshot {
            true => format!("{},", json!({ "id": id, "role": role, "content": content })),
            false => format!("{}\n", json!({ "version": "v1", "kind": kind, "data": data })),
        };
    }
    Rewrite::replacing(Span::at(message.span.start), text)
}

fn add_results(entry: Value, first_result: Span, ids: &[String]) -> Rewrite {
    let blocks: String = ids.iter().map(|id| format!("{},", cancelled_block(id))).collect();
    let mut mend = Rewrite::replacing(Span::at(first_result.start), blocks);
    let copies = entry.get("data").get("results");
    if copies.members().next().is_some() {
        ids.iter()
            .filter(|id| !copies.get(id).exists())
            .for_each(|id| mend.set(copies, id, &cancelled_copy().to_string()));
    }
    mend
}

fn as_plain_blocks(result: Value) -> Rewrite {
    let mut blocks = vec![text_block(&note::plain(note::NO_CALL)).into_bytes()];
    blocks.extend(result.get("data").get("content").elements().map(|block| {
        match block.get("kind") == "json" {
            true => text_block(&String::from_utf8_lossy(block.get("data").raw())).into_bytes(),
            false => block.raw().to_vec(),
        }
    }));
    Rewrite::replacing(result.span(), blocks.join(&b","[..]))
}
