//! The strings among a call's arguments, which some formats store as JSON inside a string.

use memchr::memchr;

use super::Value;
use crate::Span;

pub struct Field<'a> {
    /// Empty in an array.
    pub key: &'a [u8],
    /// With its quotes. [`super::decode`] gives its text.
    pub span: Span,
    /// As it is written between them.
    pub inner: &'a [u8],
}

impl<'a> Value<'a> {
    /// Every string value at any depth, going into a string that holds an object.
    pub fn fields(self) -> impl Iterator<Item = Field<'a>> {
        let is_nested = self.inner().starts_with(b"{") && self.inner().ends_with(b"}");
        let plain = (!is_nested).then(|| self.strings()).into_iter().flatten();
        let plain =
            plain.map(|(key, value)| Field { key: key.inner(), span: value.span(), inner: value.inner() });
        plain.chain(nested(if is_nested { self.inner() } else { &[] }, self.span().start + 1))
    }
}

/// The next `\"` in a string that is also a quote to the JSON inside.
fn next_quote(text: &[u8], mut at: usize) -> Option<usize> {
    // Where the character that an inner backslash escapes begins.
    let mut escaped = None;
    loop {
        at += memchr(b'\\', text.get(at..)?)?;
        match text.get(at + 1)? {
            _ if escaped == Some(at) => {}
            b'"' => return Some(at),
            b'\\' => escaped = Some(at + 2),
            _ => {}
        }
        at += 2;
    }
}

fn nested(text: &[u8], offset: u64) -> impl Iterator<Item = Field<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let mut key = &text[..0];
        loop {
            let start = next_quote(text, at)?;
            let close = next_quote(text, start + 2)?;
            let (gap, inner) = (text[at..start].trim_ascii(), &text[start + 2..close]);
            at = close + 2;
            if !text[at..].trim_ascii_start().starts_with(b":") {
                let span = Span::new(offset + start as u64, offset + at as u64);
                return Some(Field { key: if gap == b":" { key } else { b"" }, span, inner });
            }
            key = inner;
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use crate::json::{Scanner, decode, quote, quote_like};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn strings_inside_a_string_are_found_and_written_back(texts in prop::array::uniform3("[\\\\\":{} aé\n]{0,8}")) {
            let outer = quote(&json!({ "cmd": texts[0], "n": 1, "list": [texts[1]], "deep": { "path": texts[2] } }).to_string());
            let mut scanner = Scanner::default();
            let document = scanner.scan(outer.as_bytes(), 7).unwrap();
            let fields: Vec<_> = document.root().fields().collect();
            prop_assert_eq!(fields.iter().map(|field| field.key).collect::<Vec<_>>(), [&b"cmd"[..], b"", b"path"]);
            for (field, text) in fields.iter().zip(&texts) {
                let raw = document.root().slice(field.span);
                prop_assert_eq!(decode(raw), text.as_str());
                prop_assert_eq!(quote_like(raw, text).into_bytes(), raw);
            }
        }
    }
}
