//! A prune of a running session, as the `context_edit` entries that pi's extension appends.

use std::io;

use foldhash::HashMap;
use serde_json::{Value, json};

use super::entries::{Entry, Role};
use super::read::{Replay, read};
use crate::intent::text_at;
use crate::{Kind, Location, Source, Span, json, note};

/// The content of each message, by its entry's id.
fn contents(replay: &Replay) -> HashMap<u64, Span> {
    replay
        .messages
        .iter()
        .map(|message| (replay.all[message.entry].id.key, replay.all[message.shown].content))
        .collect()
}

/// The edits, and a compaction that keeps every entry. `None` unless `leaf` ends the log.
pub fn between(
    leaf: &str,
    location: &Location,
    before: &dyn Source,
    after: &dyn Source,
) -> io::Result<Option<Value>> {
    let (old, new) = (read(location, before)?, read(location, after)?);
    let id = |entry: &Entry| text_at(before, entry.id.span);
    if old.all.last().map(id).transpose()?.as_deref() != Some(leaf) {
        return Ok(None);
    }
    let (edited, mut edits) = (contents(&new), Vec::new());
    for message in &old.messages {
        let (entry, was) = (&old.all[message.entry], old.all[message.shown].content);
        let Some(now) = edited.get(&entry.id.key) else { return Ok(None) };
        let now = after.read(*now)?;
        if now != before.read(was)? {
            let content: Value = json::parse(&now)?;
            edits.push(json!({ "targetId": id(entry)?, "replacement": { "content": content } }));
        }
    }
    let summary = old.session.sent_items().next().filter(|(_, item)| item.kind == Kind::Summary);
    let mut live = old.live.iter().map(|&at| &old.all[at]).peekable();
    let summary = match (live.next_if(|entry| matches!(entry.role, Role::Compaction { .. })), summary) {
        (Some(_), Some((_, item))) => text_at(before, item.span)?,
        _ => note::plain("shortened old tool output in what follows, and summarised nothing"),
    };
    let Some(first_kept) = live.next() else { return Ok(None) };
    Ok(Some(json!({ "edits": edits, "summary": summary, "firstKeptEntryId": id(first_kept)? })))
}
