//! Changes that leave a log valid JSON, which flipping bytes seldom does.

use fastrand::Rng;
use vac::adapters::json::Scanner;

#[rustfmt::skip]
const ODD_VALUES: [&str; 16] = [
    "null", "true", "0", "-1", "1e400", "18446744073709551615", "4294967295", "\"\"", "\" \"", "\"\\ud83d\"",
    "[]", "[1]", "{}", "\"../../x\"", "\"9999-12-30T00:00:00Z\"", "\"[vac cut 1 of 1 chars]\"",
];

/// The range of a key or value somewhere in `line`.
fn any_value(line: &[u8], rng: &mut Rng) -> Option<std::ops::Range<usize>> {
    let mut scanner = Scanner::default();
    let document = scanner.scan(line, 0)?;
    let span = rng.choice(Vec::from_iter(document.root().descendants().map(|value| value.span())))?;
    Some(span.start as usize..span.end as usize)
}

pub fn structurally(log: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
    let mut lines: Vec<Vec<u8>> = log.split(|&byte| byte == b'\n').map(Vec::from).collect();
    let (here, there) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
    let other = lines[there].clone();
    match rng.u8(..8) {
        0 => _ = lines.remove(here),
        1 => lines.insert(here, other),
        2 => lines.swap(here, there),
        kind => {
            let value =
                if kind < 5 { rng.choice(ODD_VALUES)?.as_bytes() } else { &other[any_value(&other, rng)?] };
            let place = any_value(&lines[here], rng)?;
            lines[here].splice(place, value.iter().copied());
        }
    }
    Some(lines.join(&b'\n'))
}
