//! Completions and the manual page, both made from the command definitions.

use clap::CommandFactory;
use clap_mangen::Man;
use vac::{OrFail, Result};

use super::output::Output;
use super::{Cli, Exit};

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

fn print(key: &str, text: &[u8], out: &mut Output) -> Result<Exit> {
    if out.json {
        out.document(&serde_json::json!({ key: String::from_utf8_lossy(text) }))
    } else {
        out.raw(text)
    }
    Ok(Exit::Done)
}

pub fn completions(args: Completions, out: &mut Output) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "vac", &mut script);
    print("script", &script, out)
}

/// One page, with a section for each command.
pub fn page(out: &mut Output) -> Result<Exit> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let mut page = Vec::new();
    let mut render = || {
        let top = Man::new(cli.clone());
        top.render_title(&mut page)?;
        top.render_name_section(&mut page)?;
        top.render_synopsis_section(&mut page)?;
        top.render_options_section(&mut page)?;
        for command in cli.get_subcommands() {
            let (man, mut sections) = (Man::new(command.clone()), Vec::new());
            man.render_synopsis_section(&mut sections)?;
            man.render_description_section(&mut sections)?;
            man.render_options_section(&mut sections)?;
            let nested = String::from_utf8_lossy(&sections).replace(".SH ", ".SS ");
            page.extend(format!(".SH \"VAC {}\"\n{nested}", command.get_name().to_uppercase()).bytes());
        }
        top.render_extra_section(&mut page)
    };
    render().or_fail("render", "the manual".as_ref())?;
    print("page", &page, out)
}
