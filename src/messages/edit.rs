//! Makes the changes that the verdicts call for.

use serde_json::{Value, json};
use vac_adapters::Form;
use vac_adapters::calls::is_subject_key;
use vac_adapters::note::{self, Stub};

use super::Action;
use super::read::{self, Origin, Place};
use crate::journal::Stash;
use crate::rank::{Exchange, Verdict};

pub const MEDIA: &str = "an image or document";

pub struct Editor<'a> {
    document: Value,
    traces: bool,
    stash: Option<&'a mut Stash>,
    first_change: usize,
}

impl<'a> Editor<'a> {
    pub fn new(document: Value, traces: bool, stash: Option<&'a mut Stash>) -> Self {
        Self { document, traces, stash, first_change: usize::MAX }
    }

    fn take(&mut self, place: &Place) -> Value {
        self.first_change = self.first_change.min(place.message);
        self.document.pointer_mut(&place.pointer).map(Value::take).unwrap_or_default()
    }

    fn put(&mut self, place: &Place, new: Value) {
        self.document.pointer_mut(&place.pointer).into_iter().for_each(|value| *value = new.clone());
    }

    pub(super) fn apply(&mut self, verdict: &Verdict, call: &Exchange, origin: &Origin) -> Action {
        if let Some(result) = origin.result.as_ref().filter(|_| verdict.drops_call) {
            self.drop_call(call, &origin.call, result);
            return Action::Drop;
        }
        let mut action = Action::Keep;
        for (excerpt, places) in verdict.excerpts.iter().zip(&origin.fields) {
            let Some(excerpt) = excerpt else { continue };
            places.iter().for_each(|place| self.shorten(place, excerpt));
            action = Action::Shorten;
        }
        action
    }

    fn drop_call(&mut self, call: &Exchange, request: &Place, result: &Place) {
        let halves = [&self.take(request), &self.take(result)];
        let subject = call
            .fields
            .iter()
            .find(|field| field.key.as_ref().is_some_and(|key| is_subject_key(key.as_bytes())));
        let target = call.path.as_deref().or(subject.map(|field| field.text.as_str())).unwrap_or_default();
        let trace = match self.stash.as_mut().map(|stash| stash.keep(Form::Call, &halves)) {
            Some(reference) => note::trace(&call.tool, target, call.path.is_some(), call.failed, reference),
            None => note::plain(&format!(
                "cut a call of {}, which {}",
                call.tool,
                if call.failed { "failed" } else { "succeeded" }
            )),
        };
        if self.traces {
            self.put(result, json!({ "type": TRACE, "text": trace }));
        }
    }

    fn shorten(&mut self, place: &Place, excerpt: &str) {
        let old = self.take(place);
        let mut keep = || self.stash.as_mut().map(|stash| stash.keep(Form::Text, &[&old]));
        let new = match old.as_str().map(Stub::parse) {
            Some(mut stub) => {
                stub.reference = stub.reference.or_else(keep);
                stub.keeping(excerpt).into()
            }
            None => {
                let cited = keep().map(|reference| note::removed_media(MEDIA, None, reference));
                json!({ "type": "text", "text": cited.unwrap_or(note::plain(&format!("removed {MEDIA}"))) })
            }
        };
        self.put(place, new);
    }

    pub fn finish(mut self) -> Value {
        self.document.as_array_mut().into_iter().flatten().skip(self.first_change).for_each(tidy);
        self.document
    }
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
