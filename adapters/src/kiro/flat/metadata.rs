//! The `<id>.json` beside a log.

use serde_json::json;

use crate::adapter::copy_title;
use crate::context::Reading;
use crate::json::{Value, quote};
use crate::kiro::rewritten;
use crate::lines::{string_after, with_object};
use crate::{Beside, Code, Context, Fault, Location, Rewrite, Session, Severity, Target, model, modified};

const REQUIRED: [&str; 5] = ["session_id", "cwd", "created_at", "updated_at", "session_state"];

fn model_state(metadata: Value) -> Value {
    metadata.get("session_state").get("rts_model_state")
}

pub fn read(location: &Location, beside: &Beside, session: &mut Session) {
    let path = location.log.with_extension("json");
    let bytes = beside.read(&path).unwrap_or_default();
    let (mut window, mut percentage) = (Context::default().window, None);
    let flaw = with_object(&bytes, |metadata| {
        let [title, cwd, updated, parent, reason, id] = metadata.pick([
            "title",
            "cwd",
            "updated_at",
            "parent_session_id",
            "session_created_reason",
            "session_id",
        ]);
        session.title = model::title(title).or(session.title.take());
        session.last_use.cwd = cwd.text().map(Into::into);
        session.last_use.time = session.last_use.time.max(model::timestamp(updated));
        session.parent = parent.text().filter(|_| reason == "subagent").map(Into::into);
        window = Some(model_state(metadata).get("model_info").get("context_window_tokens").count())
            .filter(|&tokens| tokens > 0)
            .unwrap_or(window);
        percentage = model_state(metadata).get("context_usage_percentage").number();
        match REQUIRED.iter().find(|key| metadata.get(key).is_absent()) {
            Some(key) => Some(format!("the metadata lacks `{key}`, so Kiro will not load the session")),
            None => (id != location.id.as_str())
                .then(|| "the metadata names another session, whose log would get the new turns".into()),
        }
    });
    let flaw = flaw.unwrap_or_else(|| {
        Some("the metadata is missing or unreadable, so Kiro will not load the session".into())
    });
    if let Some(detail) = flaw {
        let mend = Rewrite::of_file(path, Some(rebuilt(location, &bytes, session)));
        session.faults.push(Fault::new(Code::BadMetadata, Severity::Error, 0, detail, mend));
    }
    let reading = percentage.map(|percentage| Reading {
        items: session.sent.len(),
        tokens: (percentage / 100.0 * window as f64).round() as u64,
    });
    session.context = Context { estimated: true, ..Context::calibrate(session, None, reading, window) };
}

/// Metadata that loads, with all that can be saved of the old.
fn rebuilt(location: &Location, old: &[u8], session: &Session) -> Vec<u8> {
    let updated = session.last_use.time.or_else(|| modified(&location.log)).unwrap_or_default().to_string();
    let paths = ["allowed_read_paths", "allowed_write_paths", "denied_read_paths", "denied_write_paths"];
    let filesystem: serde_json::Map<_, _> = paths.into_iter().map(|key| (key.into(), json!([]))).collect();
    let mut metadata = json!({
        "session_id": location.id,
        "cwd": string_after(old, "cwd").unwrap_or("/".into()),
        "created_at": string_after(old, "created_at").unwrap_or(updated.clone()),
        "updated_at": updated,
        "title": string_after(old, "title").or(session.title.clone()),
        "session_state": {
            "version": "v1",
            "conversation_metadata": { "user_turn_metadatas": [], "user_turn_start_request": null, "last_request": null },
            "rts_model_state": { "conversation_id": location.id, "model_info": null, "context_usage_percentage": null },
            "permissions": { "filesystem": filesystem, "trusted_tools": [], "denied_tools": [] },
        },
    });
    let sound: serde_json::Map<_, _> = serde_json::from_slice(old).unwrap_or_default();
    for (key, value) in sound.into_iter().filter(|(key, value)| key != "session_id" && !value.is_null()) {
        metadata[key] = value;
    }
    format!("{metadata:#}").into_bytes()
}

fn edited(target: &Target, to: &Location, edit: impl FnOnce(Value, &mut Rewrite)) -> Rewrite {
    let bytes = target.beside.read(&target.location.log.with_extension("json")).unwrap_or_default();
    let mut change = Rewrite::default();
    with_object(&bytes, |metadata| edit(metadata, &mut change));
    match change.is_empty() {
        true => change,
        false => Rewrite::of_file(to.log.with_extension("json"), Some(rewritten(&bytes, &change))),
    }
}

/// Left at 100%, the recorded usage would make Kiro summarise the session at the next prompt.
pub fn resized(target: &Target, size: Context) -> Rewrite {
    edited(target, target.location, |metadata, change| {
        let percentage = model_state(metadata).get("context_usage_percentage");
        if !percentage.is_absent() {
            change.replace(
                percentage.span(),
                format!("{:.4}", size.tokens as f64 * 100.0 / size.window as f64),
            );
        }
        let last = metadata.get("session_state").get("conversation_metadata").get("last_context_usage");
        if !last.is_absent() {
            change.replace(last.span(), "null");
        }
    })
}

pub fn renamed(target: &Target, to: &Location) -> Rewrite {
    edited(target, to, |metadata, change| {
        let ids = [metadata.get("session_id"), model_state(metadata).get("conversation_id")];
        for id in ids.into_iter().filter(|id| id.exists()) {
            change.replace(id.span(), quote(&to.id));
        }
        if !change.is_empty() {
            change.set(metadata, "title", &quote(&copy_title(target.session)));
        }
    })
}
