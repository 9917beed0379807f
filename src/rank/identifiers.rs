//! The names, paths and numbers in a text that could not be guessed again.

const MAX_BYTES: usize = 80;

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

/// Plain words and small numbers are left out: the model can come up with those.
fn is_distinctive(word: &str) -> bool {
    let bytes = word.as_bytes();
    let is_joint = |pair: &[u8]| {
        let (a, b) = (pair[0], pair[1]);
        b == b'_'
            || (a.is_ascii_lowercase() && b.is_ascii_uppercase())
            || (a.is_ascii_alphabetic() && b.is_ascii_digit())
            || (a.is_ascii_digit() && b.is_ascii_alphabetic())
            || (a == b'.' && b.is_ascii_alphabetic())
    };
    let longest_number = || bytes.split(|byte| !byte.is_ascii_digit()).map(<[u8]>::len).max().unwrap_or(0);
    // An id such as `task-kq` has no digit to give it away, but ends in letters that spell nothing.
    let is_slug = || {
        word.rsplit_once('-')
            .is_some_and(|(_, last)| !last.contains(['a', 'e', 'i', 'o', 'u', 'y']) && last.len() > 1)
    };
    (4..=MAX_BYTES).contains(&bytes.len())
        && (bytes.windows(2).any(is_joint) || longest_number() >= 4 || is_slug())
}

pub fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    let mut at = 0;
    let words = text.as_bytes().split(|&byte| !is_word_byte(byte)).map(move |word| {
        at += word.len() + 1;
        if word.len() < 4 { "" } else { &text[at - 1 - word.len()..at - 1] }
    });
    words.map(|word| word.trim_matches(['.', '-'])).filter(|word| is_distinctive(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_names_and_not_prose() {
        let text = "Then é src/main.rs calls parseLine(max_len) well-known 42 times, see 20417 and a1b2c3.";
        assert_eq!(
            identifiers(text).collect::<Vec<_>>(),
            ["main.rs", "parseLine", "max_len", "20417", "a1b2c3"]
        );
    }
}
