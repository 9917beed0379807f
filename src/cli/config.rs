use vac::Result;
use vac::adapters::Host;
use vac::settings::{self, Settings};

use super::Exit;
use super::output::Output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Put a value in the settings file
    Set { key: String, value: String },
    /// Take a value out of the settings file
    Unset { key: String },
}

pub fn run(host: &Host, args: Args, out: &mut Output) -> Result<Exit> {
    match &args.action {
        Some(Action::Set { key, value }) => settings::store(&settings::file(host), key, Some(value))?,
        Some(Action::Unset { key }) => settings::store(&settings::file(host), key, None)?,
        None => {}
    }
    let Settings { mut entries, file, .. } = Settings::load(host)?;
    if let Some(Action::Set { key, .. } | Action::Unset { key }) = &args.action {
        entries.retain(|entry| entry.key == key);
    }
    if out.json {
        out.document(&serde_json::json!({ "file": file.to_string_lossy(), "settings": entries }));
    } else {
        let in_file = file.display().to_string();
        let source = |source: String| if source == in_file { "file".into() } else { source };
        out.table(
            &["SETTING", "VALUE", "FROM", "MEANING"],
            entries
                .into_iter()
                .map(|entry| vec![entry.key.into(), entry.value, source(entry.source), entry.help.into()]),
        );
        out.line(format!("\nThe file is {in_file}{}", if file.exists() { "" } else { " (not there yet)" }));
    }
    Ok(Exit::Done)
}
