use vac::plan::repair;
use vac::{Result, Vac};

use super::Exit;
use super::edit::Sessions;
use super::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// Also bring back stretches of conversation that the chain of rows goes round
    #[arg(long)]
    side_branches: bool,
    #[command(flatten)]
    sessions: Sessions,
}

pub fn run(vac: &Vac, args: Args, out: &mut Output) -> Result<Exit> {
    let side_branches = args.side_branches;
    args.sessions.run(vac, &move |revision| repair::plan(revision, side_branches), out)
}
