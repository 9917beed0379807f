use std::io::{IsTerminal, Write};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde_json::json;
use vac::adapters::media::Format;
use vac::adapters::note::Reference;
use vac::journal::recall::{Content, recall};
use vac::{OrFail, Result, Vac, files};

use super::Exit;
use super::output::Output;

/// Without a cap, one recall would fill the context again.
const DEFAULT_CHARS: usize = 8000;
/// Of a longer line, such as minified JSON, a search shows only what is near each match.
const LONG_LINE_BYTES: usize = 2000;
const NEARBY_CHARS: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// The 12 hex digits in the stub
    #[arg(value_name = "REF")]
    reference: Reference,
    /// Only these lines, such as 10-40, 100- or 7
    #[arg(long, value_name = "FROM-TO", value_parser = parse_lines)]
    lines: Option<RangeInclusive<usize>>,
    /// Only lines that match this regular expression, with their numbers
    #[arg(long, value_name = "PATTERN")]
    grep: Option<Regex>,
    /// Print it all, not just the first 8,000 characters
    #[arg(long, alias = "all")]
    full: bool,
    /// Write it to this new file [default for an image or PDF: a temporary file]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
}

fn parse_lines(text: &str) -> Result<RangeInclusive<usize>, String> {
    let (from, to) = text.split_once(['-', ':', ',']).unwrap_or((text, text));
    let number = |text: &str, default| if text.is_empty() { Some(default) } else { text.parse().ok() };
    let range = number(from, 1).zip(number(to, usize::MAX)).map(|(from, to)| from..=to);
    range
        .filter(|range| !range.is_empty() && *range.start() > 0)
        .ok_or("expected line numbers from 1, such as 10-40".into())
}

pub fn run(vac: &Vac, args: Args, out: &mut Output) -> Result<Exit> {
    let Content { mut text, media } = recall(vac, args.reference)?;
    let extension = |bytes: &[u8]| Format::of(bytes).map_or("bin", Format::name);
    if let ([bytes], "") = (&media[..], &text[..]) {
        return report(&args, save(vac, args.out.as_deref(), args.reference, bytes, extension(bytes))?, out);
    }
    for bytes in &media {
        text +=
            &format!("saved as: {}\n", save(vac, None, args.reference, bytes, extension(bytes))?.display());
    }
    let numbered = text
        .split_inclusive('\n')
        .zip(1..)
        .filter(|(_, number)| args.lines.as_ref().is_none_or(|lines| lines.contains(number)));
    let chosen: String = match &args.grep {
        Some(pattern) => {
            let is_uncapped = args.full || args.out.is_some();
            numbered.map(|(line, number)| matches_in(line, number, pattern, is_uncapped)).collect()
        }
        None => numbered.map(|(line, _)| line).collect(),
    };
    if args.out.is_some() {
        return report(&args, save(vac, args.out.as_deref(), args.reference, chosen.as_bytes(), "txt")?, out);
    }
    let cut = chosen
        .char_indices()
        .nth(DEFAULT_CHARS)
        .filter(|_| !args.full)
        .map(|(at, _)| chosen[..at].rfind('\n').map_or(at, |newline| newline + 1));
    let (shown, lines) = (&chosen[..cut.unwrap_or(chosen.len())], text.lines().count());
    if out.json {
        out.document(&json!({ "ref": args.reference, "text": shown, "truncated": cut.is_some(), "total_lines": lines }));
        return Ok(Exit::Done);
    }
    // Only what is asked for in full, and not for a terminal, keeps its control codes.
    if args.full && !std::io::stdout().is_terminal() {
        out.raw(shown.as_bytes());
    } else if !shown.is_empty() {
        out.line(shown.strip_suffix('\n').unwrap_or(shown));
    }
    if cut.is_some() {
        out.note(format!(
            "cut after {} of {lines} lines; see more with --lines FROM-TO, --grep PATTERN or --full",
            shown.lines().count()
        ));
    } else if shown.is_empty() {
        out.note(format!("none of its {lines} lines matches"));
    }
    Ok(Exit::Done)
}

fn matches_in(line: &str, number: usize, pattern: &Regex, full: bool) -> String {
    let text = line.trim_end_matches(['\r', '\n']);
    if full || text.len() <= LONG_LINE_BYTES {
        return if pattern.is_match(text) { format!("{number}:{line}") } else { String::new() };
    }
    let mut parts: Vec<Range<usize>> = Vec::new();
    for found in pattern.find_iter(text) {
        let start = text[..found.start()].char_indices().nth_back(NEARBY_CHARS - 1).map_or(0, |(at, _)| at);
        let end = text[found.end()..]
            .char_indices()
            .nth(NEARBY_CHARS)
            .map_or(text.len(), |(at, _)| found.end() + at);
        match parts.last_mut() {
            Some(last) if last.end >= start => last.end = end,
            _ => parts.push(start..end),
        }
    }
    let gap = |is_cut| if is_cut { "…" } else { "" };
    let show = |part: Range<usize>| {
        format!("{number}:{}{}{}\n", gap(part.start > 0), &text[part.clone()], gap(part.end < text.len()))
    };
    parts.into_iter().map(show).collect()
}

fn save(
    vac: &Vac,
    to: Option<&Path>,
    reference: Reference,
    bytes: &[u8],
    extension: &str,
) -> Result<PathBuf> {
    let (mut file, path) = match to {
        Some(path) => (files::create_new(path).or_fail("create", path)?, path.into()),
        None => {
            let folder = vac.host.path("TMPDIR").unwrap_or("/tmp".into());
            let (prefix, suffix) = (format!("vac-{reference}-"), format!(".{extension}"));
            let file = tempfile::Builder::new().prefix(&prefix).suffix(&suffix).tempfile_in(&folder);
            file.and_then(|file| Ok(file.keep()?)).or_fail("write in", &folder)?
        }
    };
    file.write_all(bytes).inspect_err(|_| _ = std::fs::remove_file(&path)).or_fail("write", &path)?;
    Ok(path)
}

fn report(args: &Args, path: PathBuf, out: &mut Output) -> Result<Exit> {
    if out.json {
        out.document(&json!({ "ref": args.reference, "path": path.to_string_lossy() }));
    } else {
        out.line(path.to_string_lossy());
    }
    Ok(Exit::Done)
}
