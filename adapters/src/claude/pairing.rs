//! Calls and results that lack their other half, or share an id.

use std::io;

use foldhash::{HashMap, HashSet};
use serde_json::json;

use super::blocks::{Half, text_block};
use super::chain::Chain;
use super::rows::{RowKind, Transcript};
use crate::json::{Value, quote};
use crate::lines::with_record;
use crate::{Code, Fault, Rewrite, Severity, Source, Span, intent, model, note};

/// `order` is the replayed rows, in the order of the request.
pub fn faults(
    transcript: &Transcript,
    chain: &Chain,
    order: &[usize],
    log: &dyn Source,
) -> io::Result<Vec<Fault>> {
    let mut position = vec![None; chain.rows.len()];
    order.iter().enumerate().for_each(|(place, &at)| position[at] = Some(place));
    let sent = |halves| {
        let mut sent: Vec<&Half> =
            <[Half]>::iter(halves).filter(|half| position[half.row].is_some()).collect();
        sent.sort_by_key(|half| position[half.row]);
        sent
    };
    let (calls, results) = (sent(&transcript.blocks.calls), sent(&transcript.blocks.results));
    let fault = |code, half: &Half, detail: &str, mend| {
        Fault::new(code, Severity::Warning, chain.rows[half.row].number, detail, mend)
    };

    // A result answers the newest unanswered call of its id.
    let mut waiting: HashMap<u64, Vec<usize>> = HashMap::default();
    let mut answers: Vec<Option<&Half>> = vec![None; calls.len()];
    let mut faults = Vec::new();
    let mut made = 0;
    for &result in &results {
        while calls.get(made).is_some_and(|call| position[call.row] < position[result.row]) {
            waiting.entry(calls[made].key).or_default().push(made);
            made += 1;
        }
        match waiting.get_mut(&result.key).and_then(Vec::pop) {
            Some(call) => answers[call] = Some(result),
            None => {
                let mend = with_record(log, chain.rows[result.row].line, |record| {
                    as_text(record.find(result.block))
                })?;
                faults.push(fault(Code::ResultWithoutCall, result, "a tool result answers no call", mend));
            }
        }
    }

    let last_reply = order
        .iter()
        .map(|&at| &chain.rows[at])
        .rfind(|row| row.kind == RowKind::Assistant && !row.is_synthetic);
    let mut ids = HashSet::default();
    for (&call, answer) in calls.iter().zip(answers) {
        if !ids.insert(call.key) {
            let id = quote(&format!("{}_{}", intent::text_at(log, call.id)?, call.block.start));
            let mut mend = Rewrite::default();
            [Some(call), answer]
                .into_iter()
                .flatten()
                .filter(|half| !half.id.is_empty())
                .for_each(|half| mend.replace(half.id, id.clone()));
            faults.push(fault(Code::DuplicateCallId, call, "two tool calls share an id", mend));
        } else if answer.is_none()
            && last_reply.is_some_and(|reply| reply.message != chain.rows[call.row].message)
        {
            faults.push(fault(
                Code::CallWithoutResult,
                call,
                "a tool call has no result",
                answered(call, chain, log)?,
            ));
        }
    }
    Ok(faults)
}

/// Turns a result into plain blocks that keep its content.
fn as_text(result: Value) -> Rewrite {
    let content = result.get("content");
    let mut blocks = vec![text_block(&note::plain(note::NO_CALL)).into_bytes()];
    if content.is_string() && !content.is_blank() {
        blocks.push([br#"{"type":"text","text":"#, content.raw(), b"}"].concat());
    }
    let plain = content
        .elements()
        .filter(|block| ["text", "image", "document"].iter().any(|kind| block.get("type") == *kind));
    blocks.extend(plain.map(|block| block.raw().to_vec()));
    Rewrite::replacing(result.span(), blocks.join(&b","[..]))
}

/// Inserts an error result after a call, as the next link of the chain.
fn answered(call: &Half, chain: &Chain, log: &dyn Source) -> io::Result<Rewrite> {
    let line = chain.rows[call.row].line;
    if call.id.is_empty() {
        return Ok(Rewrite::default());
    }
    with_record(log, line, |record| {
        let id = record.find(call.id);
        let uuid = model::derived_uuid(&[record.get("uuid").raw(), id.raw()].concat());
        let result = json!({
            "type": "tool_result", "tool_use_id": id.text(), "is_error": true,
            "content": note::plain(note::NO_RESULT),
        });
        let mut row = json!({
            "parentUuid": record.get("uuid").text(), "isSidechain": record.get("isSidechain").is_true(), "type": "user",
            "message": { "role": "user", "content": [result] }, "uuid": uuid,
        });
        for key in ["timestamp", "cwd", "sessionId", "version", "gitBranch"] {
            if let Some(text) = record.get(key).text() {
                row[key] = text.into();
            }
        }
        let mut mend = Rewrite::replacing(Span::at(line.end), format!("\n{row}"));
        let child = chain.path.windows(2).find(|pair| pair[0] == call.row).map(|pair| &chain.rows[pair[1]]);
        if let Some(span) = child.and_then(|child| child.parent_span) {
            mend.replace(span, quote(&uuid));
        }
        // Preserved rows are chained by their list, not by their links.
        if let Some(boundary) = chain.boundary.filter(|_| chain.preserved.contains(&call.row)) {
            with_record(log, chain.rows[boundary].line, |boundary| {
                let lists =
                    boundary.get("compactMetadata").get("preservedMessages").pick(["uuids", "allUuids"]);
                let entries = lists
                    .into_iter()
                    .flat_map(Value::elements)
                    .filter(|entry| entry.raw() == record.get("uuid").raw());
                entries.for_each(|entry| mend.insert(entry.span().end, format!(",{}", quote(&uuid))));
            })?;
        }
        Ok(mend)
    })?
}
