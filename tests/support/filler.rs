//! Repeatable ids, text and bytes: the same seed always gives the same result.

use std::fmt::Write;

pub fn noise(seed: &str, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(seed.as_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

pub fn hex(seed: &str, digits: usize) -> String {
    blake3::hash(seed.as_bytes()).to_hex()[..digits].into()
}

pub fn uuid(seed: &str) -> String {
    let digits = hex(seed, 30);
    let (a, b, c) = (&digits[..8], &digits[8..12], &digits[12..15]);
    format!("{a}-{b}-4{c}-8{}-{}", &digits[15..18], &digits[18..])
}

/// About `length` bytes that look like a build log. The first line is the seed.
pub fn output(seed: &str, length: usize) -> String {
    const WORDS: [&str; 16] = [
        "parser",
        "buffer",
        "socket",
        "index",
        "cache",
        "router",
        "queue",
        "schema",
        "checked",
        "built",
        "linked",
        "skipped",
        "\"quoted\"",
        "naïve",
        "passed",
        "\tslow",
    ];
    let mut text = format!("{seed}\n");
    for (line, dice) in noise(seed, length / 4 + 6).chunks_exact(6).enumerate() {
        if text.len() >= length {
            break;
        }
        write!(text, "{line:>4} src/unit_{}.rs:{}", dice[0], dice[1]).unwrap();
        for die in &dice[2..] {
            text.push(' ');
            text.push_str(WORDS[usize::from(*die) % WORDS.len()]);
        }
        text.push('\n');
    }
    text
}
