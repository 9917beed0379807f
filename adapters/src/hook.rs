//! What a client tells a hook, and how the hook answers.

use std::path::PathBuf;

use serde_json::Value;

/// The session that a hook runs in, and what its log may not show yet.
#[derive(Default)]
pub struct HookEvent {
    pub log: Option<PathBuf>,
    pub id: Option<String>,
    pub cwd: Option<PathBuf>,
    pub reply: Option<String>,
    pub window: Option<u64>,
    pub has_subagents: bool,
}

impl HookEvent {
    /// The fields of Claude Code's hooks, which most agents have taken over.
    pub(crate) fn usual(input: &Value) -> Option<Self> {
        let text = |key: &str| input[key].as_str();
        let mut tasks = input["background_tasks"].as_array().into_iter().flatten();
        // A subagent's history is the client's own business.
        text("agentId").is_none().then(|| Self {
            log: text("transcript_path").map(Into::into),
            id: text("session_id").map(Into::into),
            cwd: text("cwd").map(Into::into),
            reply: text("last_assistant_message").or(text("assistant_response")).map(Into::into),
            window: input["context_window"]["context_window_size"].as_u64(),
            // A background shell may be a server that never ends.
            has_subagents: tasks.any(|task| task["type"].as_str().is_some_and(|kind| kind.contains("agent"))),
        })
    }
}

pub enum Hint {
    /// Printed on stdout.
    Document(Value),
    /// The client shows the stderr of a hook that fails.
    Stderr,
    /// Anything printed could reach the model, so only the status line shows it.
    StatusLine,
}
