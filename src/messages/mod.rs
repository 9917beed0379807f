//! Pruning a list of messages that is not in any store, for other programs.
//!
//! Two shapes are understood, and each message comes back in the shape that it had:
//!
//! - the Messages API's: `{role, content}`, with `tool_use` and `tool_result` blocks;
//! - `{role, text, toolUses: [{tool_use_id, tool, input}], toolResults: [{tool_use_id, text, isError}]}`.
//!
//! Nothing is stored, so a stub says how much is gone but cites nothing to recall.
//!
//! ```
//! use serde_json::json;
//! use vac::plan::prune::{Goal, Method, Mode, Policy};
//! use vac::rank::{Ranker, Traffic};
//!
//! struct FailuresFirst;
//!
//! impl Ranker for FailuresFirst {
//!     fn rank(&self, traffic: &Traffic) -> vac::Result<Vec<f64>> {
//!         Ok(traffic.calls.iter().map(|call| f64::from(call.failed)).collect())
//!     }
//! }
//!
//! let mut messages = vec![json!({ "role": "user", "content": "Fix the build." })];
//! for step in 0..8 {
//!     let id = format!("call-{step}");
//!     let output: String = (0..200).map(|line| format!("step {step}, line {line} of the log\n")).collect();
//!     let call = json!({ "type": "tool_use", "id": id, "name": "Bash", "input": { "command": "make" } });
//!     let result = json!({ "type": "tool_result", "tool_use_id": id, "content": output, "is_error": step == 0 });
//!     messages.push(json!({ "role": "assistant", "content": [call] }));
//!     messages.push(json!({ "role": "user", "content": [result] }));
//! }
//!
//! let method = Method::Ranked(&FailuresFirst);
//! let policy = Policy { goal: Goal::FreePercent(40.0), method, mode: Mode::Outputs, max_field: 120 };
//! let pruned = vac::messages::prune(messages.clone(), policy)?;
//!
//! assert!(pruned.stats.tokens_after <= pruned.stats.tokens_before * 61 / 100);
//! assert_eq!(pruned.messages[2], messages[2]);
//! # Ok::<(), vac::Error>(())
//! ```

mod read;

use serde::Serialize;
use serde_json::{Value, json};
use vac_adapters::BYTES_PER_TOKEN;
use vac_adapters::note::{self, Stub};

pub use read::{Conversation, parse};

use crate::plan::prune::{Method, Policy};
use crate::rank::Reason;
use crate::{Result, text};

#[derive(Serialize)]
pub struct Pruned {
    pub messages: Vec<Value>,
    /// One for each call, in order.
    pub decisions: Vec<Decision>,
    pub stats: Stats,
}

#[derive(Serialize)]
pub struct Decision {
    pub id: String,
    pub tool: String,
    pub action: Action,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Keep,
    Shorten,
    Drop,
}

/// Tokens are estimated from the size of the text.
#[derive(Serialize)]
pub struct Stats {
    pub messages: usize,
    pub calls: usize,
    pub kept: usize,
    pub pinned: usize,
    pub shortened: usize,
    pub dropped: usize,
    pub tokens_before: u64,
    pub tokens_after: u64,
    /// A goal that was missed, or a ranker that failed.
    pub remarks: Vec<String>,
}

/// Shortens tool traffic to `policy`. Dialogue never changes, whatever its `mode`, and no message
/// goes. Thinking after the first change does.
pub fn prune(messages: Vec<Value>, policy: Policy) -> Result<Pruned> {
    let mut document = Value::Array(messages);
    let mut conversation = Conversation::read(&document)?;
    let tokens_before = conversation.tokens();
    let target = policy.goal.target(tokens_before);
    let wanted_bytes = (tokens_before.saturating_sub(target) as f64 * BYTES_PER_TOKEN) as u64;
    let (verdicts, fallback) = policy.verdicts(&mut conversation.traffic, wanted_bytes);

    let (mut decisions, mut first_change) = (Vec::new(), usize::MAX);
    for ((verdict, call), origin) in
        verdicts.iter().zip(&conversation.traffic.calls).zip(&conversation.origins)
    {
        let mut action = Action::Keep;
        let mut change = |place: &read::Place, new: &dyn Fn(&Value) -> Value| {
            if let Some(value) = document.pointer_mut(&place.pointer) {
                (*value, first_change) = (new(value), first_change.min(place.message));
            }
        };
        if verdict.drops_call {
            action = Action::Drop;
            let trace = note::plain(&format!(
                "cut a call of {}, which {}",
                call.tool,
                if call.failed { "failed" } else { "succeeded" }
            ));
            change(&origin.call, &|_| Value::Null);
            origin
                .result
                .iter()
                .for_each(|result| change(result, &|_| json!({ "type": TRACE, "text": trace })));
        }
        for (excerpt, places) in verdict.excerpts.iter().zip(&origin.fields).filter(|_| !verdict.drops_call) {
            let Some(excerpt) = excerpt else { continue };
            action = Action::Shorten;
            let shortened = |old: &Value| match old.as_str() {
                Some(text) => Stub::parse(text).keeping(excerpt).into(),
                None => json!({ "type": "text", "text": note::plain("removed an image or document") }),
            };
            places.iter().for_each(|place| change(place, &shortened));
        }
        decisions.push(Decision {
            id: origin.id.clone(),
            tool: call.tool.clone(),
            action,
            reason: verdict.reason,
        });
    }
    document.as_array_mut().into_iter().flatten().skip(first_change).for_each(tidy);

    let tokens_after = Conversation::read(&document)?.tokens();
    let is_short =
        tokens_after > target + tokens_before / 100 && !matches!(policy.method, Method::Threshold(..));
    let shortfall = is_short.then(|| {
        format!(
            "The goal of {} tokens cannot be met: the rest is dialogue, calls and pinned results.",
            text::tokens(target)
        )
    });
    let count = |action| decisions.iter().filter(|decision| decision.action == action).count();
    let Value::Array(messages) = document else { unreachable!("it was made from a list") };
    let stats = Stats {
        messages: messages.len(),
        calls: decisions.len(),
        kept: count(Action::Keep),
        pinned: decisions.iter().filter(|decision| decision.reason == Reason::Pinned).count(),
        shortened: count(Action::Shorten),
        dropped: count(Action::Drop),
        tokens_before,
        tokens_after,
        remarks: fallback.into_iter().chain(shortfall).collect(),
    };
    Ok(Pruned { messages, decisions, stats })
}

/// Marks the place of a dropped result until its message is tidied.
const TRACE: &str = "vac-trace";

/// Takes out dropped calls and stale thinking, and puts traces after the results that stay.
fn tidy(message: &mut Value) {
    let mut traces = Vec::new();
    for list in ["content", "toolUses", "toolResults"] {
        let Some(blocks) = message.get_mut(list).and_then(Value::as_array_mut) else { continue };
        traces.extend(
            blocks
                .extract_if(.., |block| block["type"] == TRACE)
                .filter_map(|trace| trace["text"].as_str().map(String::from)),
        );
        blocks.retain(|block| !block.is_null() && !read::is_thinking(block));
    }
    match message.get_mut("content").and_then(Value::as_array_mut) {
        Some(blocks) if blocks.is_empty() || !traces.is_empty() => {
            let text =
                if traces.is_empty() { note::plain("left this message empty") } else { traces.join("\n") };
            blocks.push(json!({ "type": "text", "text": text }));
        }
        None if !traces.is_empty() => {
            let text = message["text"].as_str().filter(|text| !text.is_empty()).map(String::from);
            message["text"] = text.into_iter().chain(traces).collect::<Vec<_>>().join("\n").into();
        }
        _ => {}
    }
}
