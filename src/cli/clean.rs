use vac::plan::clean;
use vac::text::parse_keep;
use vac::{Result, Vac};

use super::Exit;
use super::edit::Sessions;
use super::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// How many of the newest images stay, or `all`; those that break a limit are downscaled [default: 3]
    #[arg(long, value_name = "N", value_parser = parse_keep)]
    keep: Option<usize>,
    /// Remove only bytes that the model never sees, so that the next request stays the same
    #[arg(long, conflicts_with = "keep")]
    unsent: bool,
    #[command(flatten)]
    sessions: Sessions,
}

pub fn run(vac: &Vac, args: Args, out: &mut Output) -> Result<Exit> {
    let (keep, unsent) = (args.keep.unwrap_or(vac.settings.keep), args.unsent);
    args.sessions.run(
        vac,
        &move |revision| if unsent { clean::unsent(revision) } else { clean::images(revision, keep) },
        out,
    )
}
