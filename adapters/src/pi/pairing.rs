//! Gives each call its result, and finds those that lack their other half.

use std::cell::LazyCell;
use std::io;

use foldhash::HashMap;
use serde_json::json;

use super::edit::{self, follower_id};
use super::entries::{Entry, Role};
use super::read::Message;
use crate::calls::Block;
use crate::json::quote;
use crate::lines::with_record;
use crate::{Code, Fault, Rewrite, Session, Severity, Source, Span, note};

/// The results and calls that are left over, by their places in `messages`.
#[derive(Default)]
pub struct Unpaired {
    results: Vec<usize>,
    calls: Vec<(usize, usize)>,
}

/// A result counts only until anyone speaks again.
pub fn pair(session: &mut Session, all: &[Entry], messages: &[Message]) -> Unpaired {
    let (mut unpaired, mut asking) = (Unpaired::default(), None::<usize>);
    for (place, message) in messages.iter().enumerate() {
        let (entry, shown) = (&all[message.entry], &all[message.shown]);
        let open = asking.map_or(0..0, |asking| all[messages[asking].shown].calls.clone());
        let Role::Result { key, failed, message: span } = entry.role else {
            let unanswered = open.filter(|&call| session.calls[call].answer.is_none());
            unpaired.calls.extend(unanswered.filter_map(|call| Some((asking?, call))));
            asking = matches!(entry.role, Role::Assistant { is_sent: true, .. }).then_some(place);
            continue;
        };
        let is_its = |call: &usize| session.calls[*call].key == key && session.calls[*call].answer.is_none();
        let Some(call) = open.clone().find(is_its) else {
            unpaired.results.push(place);
            continue;
        };
        let answer = Block { line: entry.line, span };
        session.attach(call, shown.items.clone());
        (session.calls[call].answer, session.calls[call].failed) = (Some(answer), failed);
        // Anywhere before the last result, a trace would part the later ones from their calls.
        for call in &mut session.calls[open] {
            call.trace_beside = if message.shown == message.entry { answer } else { call.request };
        }
    }
    unpaired
}

pub fn faults(
    unpaired: &Unpaired,
    all: &[Entry],
    messages: &[Message],
    path: &[usize],
    session: &Session,
    log: &dyn Source,
) -> io::Result<Vec<Fault>> {
    let mut faults = Vec::new();
    for entry in unpaired.results.iter().map(|&place| &all[messages[place].entry]) {
        let mend = with_record(log, entry.line, |record| {
            let (message, mut mend) = (record.get("message"), Rewrite::default());
            let mut blocks = vec![edit::text_block(&note::plain(note::NO_CALL)).into_bytes()];
            blocks.extend(message.get("content").elements().map(|block| block.raw().into()));
            edit::hollow(record, Some([b"[", &blocks.join(&b',')[..], b"]"].concat()), None, &mut mend);
            mend
        })?;
        faults.push(Fault::new(
            Code::ResultWithoutCall,
            Severity::Error,
            entry.number,
            "a tool result answers no call",
            mend,
        ));
    }
    let children = LazyCell::new(|| HashMap::from_iter(path.windows(2).map(|pair| (pair[0], pair[1]))));
    for &(place, call) in &unpaired.calls {
        let (at, request) = (messages[place].entry, session.calls[call].request);
        let child = children.get(&at).and_then(|&child| all[child].parent);
        // In version 1, a new line would shift what a compaction counts on.
        let mend = child
            .filter(|child| !child.span.is_empty())
            .map(|child| answer(&all[at], request, child.span, log))
            .transpose()?;
        let severity = if mend.is_some() { Severity::Warning } else { Severity::Note };
        let detail = "a tool call has no result, so pi tells the model that there was none";
        faults.push(Fault::new(
            Code::CallWithoutResult,
            severity,
            all[at].number,
            detail,
            mend.unwrap_or_default(),
        ));
    }
    Ok(faults)
}

/// Puts an error result between a call's entry and its child.
fn answer(entry: &Entry, request: Block, child_link: Span, log: &dyn Source) -> io::Result<Rewrite> {
    let id = follower_id(&log.read(request.span)?);
    let [call, name] = with_record(log, request.line, |record| {
        record.find(request.span).pick(["id", "name"]).map(|value| value.text().map(String::from))
    })?;
    with_record(log, entry.line, |record| {
        let result = json!({
            "type": "message", "id": id, "parentId": record.get("id").text(), "timestamp": record.get("timestamp").text(),
            "message": {
                "role": "toolResult", "toolCallId": call, "toolName": name,
                "content": [{ "type": "text", "text": note::plain(note::NO_RESULT) }],
                "isError": true, "timestamp": record.get("message").get("timestamp").count(),
            },
        });
        let mut mend = Rewrite::replacing(Span::at(entry.line.end), format!("\n{result}"));
        mend.replace(child_link, quote(&id));
        mend
    })
}
