use vac::adapters::counted;
use vac::report::measure::{Measured, measure};
use vac::{Result, Vac, text};

use super::Exit;
use super::args::Filters;
use super::output::{CYAN, Output, PLAIN, clip, short_id};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filters: Filters,
}

pub fn run(vac: &Vac, args: Args, out: &mut Output) -> Result<Exit> {
    let measurement = measure(vac, &args.filters.filter(vac))?;
    if out.json {
        out.document(&measurement);
        return Ok(Exit::Done);
    } else if measurement.sessions == 0 {
        out.line("No session with recorded usage was found.");
        return Ok(Exit::Done);
    }
    let total = measurement.total;
    out.heading(format!(
        "The context of {} now: {} tokens (shares are estimates)",
        counted(measurement.sessions, "session"),
        text::tokens(total.context_tokens)
    ));
    let shares = [
        ("tool traffic", total.tool_traffic_tokens),
        ("starting context", total.starting_context_tokens),
        ("dialogue", total.dialogue_tokens),
        ("thinking and notes", total.other_tokens),
    ];
    out.chart(total.context_tokens, text::tokens, shares.into_iter());
    if measurement.skipped > 0 {
        out.line(format!("Left out: {} without recorded usage.", counted(measurement.skipped, "session")));
    }
    out.heading("\nLatest sessions, now and after `vac compact`");
    table(&measurement.recent, out);
    let heavy = &measurement.heavy;
    if let Some(median) = heavy.median_drop_percent {
        out.heading(format!(
            "\n{} over {} tokens, which would drop by a median {median:.0}%",
            counted(heavy.sessions, "heavy session"),
            text::tokens(heavy.over_tokens)
        ));
        table(&heavy.heaviest, out);
    }
    if let Some(warning) = &measurement.warning {
        out.line("");
        out.paragraph(0, warning);
    }
    out.parts(&[(PLAIN, "\nTo preview one: "), (CYAN, "vac compact ID")]);
    Ok(Exit::Done)
}

fn table(sessions: &[Measured], out: &mut Output) {
    let row = |one: &Measured| {
        let (now, after) = (one.now.context_tokens, one.tokens_after);
        let drop = format!("{}%", text::percent(now.saturating_sub(after), now));
        vec![
            short_id(&one.id),
            one.tool.into(),
            text::context(now, one.context_estimated),
            text::context(after, true),
            drop,
            clip(one.title.as_deref().unwrap_or_default(), 36),
        ]
    };
    out.table(&["ID", "TOOL", ">NOW", ">AFTER", ">DROP", "TITLE"], sessions.iter().map(row));
}
