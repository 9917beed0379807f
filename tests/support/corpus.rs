//! A folder of real sessions, as a home.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::conversation::{Format, Saved, write_dated};
use super::home::Home;

/// Copies of the real logs of these formats, each with its format.
pub fn lay_out(corpus: &Path, home: &Home, formats: &[Format]) -> Vec<(Format, Saved)> {
    let mut sessions = Vec::new();
    for entry in walkdir::WalkDir::new(corpus).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        let (stem, folder) = (path.file_stem().unwrap_or_default().to_string_lossy(), path.parent().unwrap());
        let (format, id, log, metadata) = if path.extension().is_none_or(|extension| extension != "jsonl") {
            continue;
        } else if folder.parent().is_some_and(|parent| parent.ends_with("projects"))
            && !stem.starts_with("agent-")
        {
            (Format::Claude, stem.to_string(), format!(".claude/projects/real/{stem}.jsonl"), None)
        } else if stem.starts_with("rollout-") {
            // Two recordings start from the same thread, and a home has room for one.
            if path.iter().any(|part| part == "reverted") {
                continue;
            }
            (Format::Codex, stem[28..].into(), format!(".codex/sessions/real/{stem}.jsonl"), None)
        } else if let Some((_, id)) = stem.split_once("Z_") {
            (Format::Pi, id.into(), format!(".pi/agent/sessions/--real--/{stem}.jsonl"), None)
        } else if stem == "messages" {
            let id = folder.file_name().unwrap().to_string_lossy();
            (
                Format::KiroDirectory,
                id.to_string(),
                format!(".kiro/sessions/real/{id}/messages.jsonl"),
                Some((folder.join("session.json"), "session.json".to_owned())),
            )
        } else if let Ok(metadata) = fs::read(path.with_extension("json")) {
            let id = serde_json::from_slice::<Value>(&metadata).unwrap()["session_id"]
                .as_str()
                .unwrap()
                .to_owned();
            (
                Format::KiroFlat,
                id.clone(),
                format!(".kiro/sessions/cli/{id}.jsonl"),
                Some((path.with_extension("json"), format!("{id}.json"))),
            )
        } else {
            continue;
        };
        if !formats.contains(&format) {
            continue;
        }
        let copy = home.write(log, "");
        write_dated(&copy, &fs::read(&path).unwrap(), SystemTime::now() - Duration::from_secs(3600));
        metadata
            .into_iter()
            .for_each(|(from, name)| fs::write(copy.with_file_name(name), fs::read(from).unwrap()).unwrap());
        sessions.push((format, Saved { id, path: copy }));
    }
    sessions
}
