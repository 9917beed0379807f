use vac::plan::prune::{self, Goal, Mode, Order, Policy};
use vac::text::{parse_percent, parse_tokens};
use vac::{Result, Vac};

use super::Exit;
use super::edit::Sessions;
use super::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// Free this share of the whole context [default: 30]
    #[arg(long, value_name = "PCT", value_parser = parse_percent, group = "goal")]
    free: Option<f64>,
    /// Bring the context down to this size, such as 80k
    #[arg(long, value_name = "TOKENS", value_parser = parse_tokens, group = "goal")]
    to: Option<u64>,
    /// The same as --free PCT --by age
    #[arg(long, value_name = "PCT", value_parser = parse_percent, group = "goal", conflicts_with = "by")]
    oldest: Option<f64>,
    /// What goes first
    #[arg(long, value_enum, default_value = "age")]
    by: Order,
    /// What may be shortened
    #[arg(long, value_enum, default_value = "outputs")]
    mode: Mode,
    /// How much of its opening a shortened field keeps [default: 120]
    #[arg(long, value_name = "CHARS")]
    max_field: Option<usize>,
    #[command(flatten)]
    sessions: Sessions,
}

pub fn run(vac: &Vac, args: Args, out: &mut Output) -> Result<Exit> {
    let policy = Policy {
        goal: args
            .to
            .map_or(Goal::FreePercent(args.oldest.or(args.free).unwrap_or(vac.settings.free)), Goal::Tokens),
        order: if args.oldest.is_some() { Order::Age } else { args.by },
        mode: args.mode,
        max_field: args.max_field.unwrap_or(vac.settings.max_field),
    };
    args.sessions.run(vac, &move |revision| prune::plan(revision, policy), out)
}
