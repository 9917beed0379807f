//! The inside of JSON strings.

use std::borrow::Cow;

use memchr::memchr;

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Decodes what stands between a string's quotes. What is not Unicode becomes U+FFFD, as it does
/// in the clients.
pub fn unescape(inner: &[u8]) -> Cow<'_, str> {
    let lossy = String::from_utf8_lossy(inner);
    if memchr(b'\\', inner).is_none() {
        return lossy;
    }
    let mut quoted = format!("\"{lossy}\"");
    for at in lone_surrogates(lossy.as_bytes()) {
        quoted.replace_range(at + 1..at + 7, "\\ufffd");
    }
    serde_json::from_str(&quoted).map_or(lossy, Cow::Owned)
}

/// The offset of each `\uD800` to `\uDFFF` escape that lacks its other half.
pub fn lone_surrogates(inner: &[u8]) -> impl Iterator<Item = usize> {
    let unit = |at: usize| {
        let digits = inner.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let at = from + memchr(b'\\', inner.get(from..)?)?;
            from = at + 2;
            match unit(at) {
                Some(0xD800..0xDC00) if matches!(unit(at + 6), Some(0xDC00..0xE000)) => from = at + 12,
                Some(0xD800..0xE000) => return Some(at),
                _ => {}
            }
        }
    })
}
