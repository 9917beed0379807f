//! Figures, durations and commands as people read and type them.

use std::borrow::Cow;
use std::time::Duration;

pub const DAY: Duration = Duration::from_secs(86_400);

pub fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().si().to_string()
}

pub fn signed_bytes(change: i64) -> String {
    format!("{}{}", if change < 0 { "-" } else { "+" }, bytes(change.unsigned_abs()))
}

pub fn tokens(count: u64) -> String {
    match count {
        0..1_000 => count.to_string(),
        1_000..10_000 => format!("{:.1}k", count as f64 / 1e3),
        10_000..999_500 => format!("{:.0}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Marks an estimate with a tilde.
pub fn context(count: u64, estimated: bool) -> String {
    format!("{}{}", if estimated && count > 0 { "~" } else { "" }, tokens(count))
}

pub fn percent(part: u64, whole: u64) -> u64 {
    (part as f64 * 100.0 / whole.max(1) as f64).round() as u64
}

/// In the largest unit that keeps it exact.
pub fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let units = [(86_400, "d"), (3_600, "h"), (60, "m")];
    let (size, unit) =
        units.into_iter().find(|(size, _)| seconds > 0 && seconds.is_multiple_of(*size)).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}

/// With the unit as a word, which shows that `6m` is minutes.
pub fn spelled(length: Duration) -> String {
    let short = duration(length);
    let (count, unit) = short.split_at(short.len() - 1);
    let name = ["day", "hour", "minute", "second"].into_iter().find(|name| name.starts_with(unit));
    vac_adapters::counted(count.parse().unwrap_or(0), name.unwrap_or_default())
}

/// Words as a shell command.
pub fn command(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |word: &str| shlex::try_quote(word).map_or("''".into(), |quoted| quoted.into_owned());
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Control codes, line breaks and tabs apart, and the marks that reorder text.
pub fn acts_on_terminal(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn is_inert(text: &str) -> bool {
    // Only these bytes occur in such a character. Without an early exit, this is vectorised.
    let may_act = |byte: u8| {
        ((byte < b' ') & (byte != b'\n')) | (byte == 0x7f) | (byte == 0xc2) | (byte == 0x80) | (byte == 0x81)
    };
    !text.bytes().fold(false, |any, byte| any | may_act(byte)) || !text.contains(acts_on_terminal)
}

pub fn inert(text: &str) -> Cow<'_, str> {
    if is_inert(text) {
        text.into()
    } else {
        text.replace("\r\n", "\n").replace(acts_on_terminal, "\u{fffd}").into()
    }
}

/// A bare number is days.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const MAX: Duration = Duration::from_secs(1000 * 366 * 86_400);
    let unit = if text.bytes().all(|byte| byte.is_ascii_digit()) { "d" } else { "" };
    let duration =
        humantime::parse_duration(&format!("{text}{unit}")).ok().filter(|duration| *duration <= MAX);
    duration.ok_or("expected a duration such as 30d, 12h, 2w or 6months (6m is minutes)".into())
}

pub fn parse_bytes(text: &str) -> Result<u64, String> {
    text.parse::<bytesize::ByteSize>()
        .map(|size| size.0)
        .map_err(|_| "expected a size such as 500kB, 10MB or 5MiB".into())
}

pub fn parse_count<T: std::str::FromStr>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| "expected a whole number".into())
}

pub fn parse_tokens(text: &str) -> Result<u64, String> {
    let factor = if text.ends_with(['k', 'K']) {
        1e3
    } else if text.ends_with(['m', 'M']) {
        1e6
    } else {
        1.0
    };
    let number = text[..text.len() - usize::from(factor > 1.0)].parse::<f64>().ok();
    let tokens = number.map(|number| number * factor).filter(|tokens| (1.0..1e12).contains(tokens));
    tokens.map(|tokens| tokens as u64).ok_or("expected a number of tokens such as 80k or 1M".into())
}

pub fn parse_percent(text: &str) -> Result<f64, String> {
    let percent =
        text.trim_end_matches('%').parse().ok().filter(|percent| *percent > 0.0 && *percent <= 100.0);
    percent.ok_or("expected a percentage above 0 and up to 100".into())
}

/// A number of items to keep, or `all`.
pub fn parse_keep(text: &str) -> Result<usize, String> {
    if text == "all" {
        Ok(usize::MAX)
    } else {
        text.parse().map_err(|_| "expected a whole number or `all`".into())
    }
}
