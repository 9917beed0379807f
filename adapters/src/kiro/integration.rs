//! The stop hook, which Kiro reads from each agent's configuration.

use std::path::Path;

use serde_json::json;

use crate::Discovery;
use crate::integration::{Hook, Integration, Program};

pub fn of(root: &Path, program: &Program) -> Integration {
    let folder = root.join("agents");
    let mut names: Vec<_> = Discovery::default().entries(&folder).into_iter().map(|(name, _)| name).collect();
    names.retain(|name| name.ends_with(".json") && name != "vac.json");
    names.sort();
    // The built-in agent has no file, so this one stands in for it.
    names.push("vac.json".into());
    let agent = json!({ "name": "vac", "tools": ["*"], "includeMcpJson": true });
    let command = format!("{} hook kiro stop", program.in_shell);
    let hook = |name| Hook {
        file: folder.join(name),
        keys: vec!["hooks".into(), "stop".into()],
        entry: json!({ "command": command }),
        command: command.clone(),
        blank: format!("{agent:#}\n"),
    };
    Integration {
        files: Vec::new(),
        hooks: names.into_iter().map(hook).collect(),
        next_step: "Kiro's built-in agent takes no hooks. In its place, use: kiro-cli chat --agent vac"
            .into(),
    }
}
