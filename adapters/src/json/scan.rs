//! One validating pass that indexes every value of a document.

use super::block::{BLOCK, is, is_digit, load};
use super::quoted::closing_quote;
use super::value::{Document, Node, Type};

/// The index takes 20 bytes for each.
pub const MAX_VALUES: usize = 10_000_000;

/// Holds the index between documents, so that scanning a log allocates next to nothing.
#[derive(Default)]
pub struct Scanner {
    nodes: Vec<Node>,
    open: Vec<usize>,
}

impl Scanner {
    /// Indexes `bytes`, which lie at `offset` in their file. `None` unless they are one JSON value.
    pub fn scan<'a>(&'a mut self, bytes: &'a [u8], offset: u64) -> Option<Document<'a>> {
        let end = self.index(bytes)?;
        (skip_space(bytes, end) == bytes.len()).then(|| Document::new(bytes, &self.nodes, offset))
    }

    /// Like [`Self::scan`], but ignores whatever follows the first value.
    pub fn scan_prefix<'a>(&'a mut self, bytes: &'a [u8], offset: u64) -> Option<Document<'a>> {
        self.index(bytes)?;
        Some(Document::new(bytes, &self.nodes, offset))
    }

    /// Whether the last scan gave up because of the number of values, and not because of damage.
    pub fn is_full(&self) -> bool {
        self.nodes.len() > MAX_VALUES
    }

    fn index(&mut self, bytes: &[u8]) -> Option<usize> {
        u32::try_from(bytes.len()).ok()?;
        self.nodes.clear();
        self.open.clear();
        self.nodes.push(Node::MISSING);
        let mut at = 0;
        loop {
            if self.is_full() {
                return None;
            }
            at = skip_space(bytes, at);
            at = match *bytes.get(at)? {
                b'"' => self.string(bytes, at)?,
                b'{' => {
                    let inside = self.enter(Type::Object, bytes, at);
                    if *bytes.get(inside)? != b'}' {
                        at = self.key(bytes, inside)?;
                        continue;
                    }
                    inside
                }
                b'[' => match integer_array(bytes, at) {
                    Some((end, count)) => self.leaf(Type::Integers, at, end, count),
                    None => {
                        at = self.enter(Type::Array, bytes, at);
                        if *bytes.get(at)? != b']' {
                            continue;
                        }
                        at
                    }
                },
                b't' => self.word(Type::True, b"true", bytes, at)?,
                b'f' => self.word(Type::False, b"false", bytes, at)?,
                b'n' => self.word(Type::Null, b"null", bytes, at)?,
                _ => self.leaf(Type::Number, at, number_end(bytes, at)?, 0),
            };
            loop {
                let Some(&parent) = self.open.last() else {
                    return Some(at);
                };
                at = skip_space(bytes, at);
                match (*bytes.get(at)?, self.nodes[parent].kind) {
                    (b',', Type::Object) => {
                        at = self.key(bytes, skip_space(bytes, at + 1))?;
                        break;
                    }
                    (b',', _) => {
                        at += 1;
                        break;
                    }
                    (b'}', Type::Object) | (b']', Type::Array) => {
                        at += 1;
                        self.nodes[parent].end = at as u32;
                        self.nodes[parent].next = self.nodes.len() as u32;
                        self.open.pop();
                    }
                    _ => return None,
                }
            }
        }
    }

    #[inline]
    fn leaf(&mut self, kind: Type, start: usize, end: usize, detail: u32) -> usize {
        let next = self.nodes.len() as u32 + 1;
        self.nodes.push(Node { kind, start: start as u32, end: end as u32, next, detail });
        end
    }

    fn enter(&mut self, kind: Type, bytes: &[u8], at: usize) -> usize {
        self.open.push(self.nodes.len());
        self.leaf(kind, at, at, 0);
        skip_space(bytes, at + 1)
    }

    fn word(&mut self, kind: Type, word: &[u8], bytes: &[u8], at: usize) -> Option<usize> {
        bytes[at..].starts_with(word).then(|| self.leaf(kind, at, at + word.len(), 0))
    }

    #[inline(always)]
    fn key(&mut self, bytes: &[u8], at: usize) -> Option<usize> {
        if *bytes.get(at)? != b'"' {
            return None;
        }
        let colon = skip_space(bytes, self.string(bytes, at)?);
        (*bytes.get(colon)? == b':').then_some(colon + 1)
    }

    #[inline(always)]
    fn string(&mut self, bytes: &[u8], start: usize) -> Option<usize> {
        let (quote, escapes) = closing_quote(bytes, start + 1)?;
        Some(self.leaf(Type::String, start, quote + 1, escapes))
    }
}

#[inline(always)]
fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\t' | b'\r' | b'\n')) {
        at += 1;
    }
    at
}

fn digits_end(bytes: &[u8], start: usize) -> Option<usize> {
    let count = bytes.get(start..)?.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then_some(start + count)
}

fn integer_end(bytes: &[u8], start: usize) -> Option<usize> {
    if *bytes.get(start)? == b'0' { Some(start + 1) } else { digits_end(bytes, start) }
}

fn number_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = integer_end(bytes, start + usize::from(bytes[start] == b'-'))?;
    if bytes.get(at) == Some(&b'.') {
        at = digits_end(bytes, at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        let signed = matches!(bytes.get(at + 1), Some(b'+' | b'-'));
        at = digits_end(bytes, at + 1 + usize::from(signed))?;
    }
    Some(at)
}

/// The end and length of a non-empty array of unsigned integers. Kiro stores images that way,
/// and a node for each byte would cost more than the line itself.
fn integer_array(bytes: &[u8], start: usize) -> Option<(usize, u32)> {
    let mut count = 0;
    let mut at = start;
    loop {
        at = skip_space(bytes, integer_end(bytes, skip_space(bytes, at + 1))?);
        count += 1;
        match *bytes.get(at)? {
            b']' => return Some((at + 1, count)),
            b',' => {}
            _ => return None,
        }
        let mut block_start = at;
        loop {
            let [this, next, after] = [0, 1, 2].map(|ahead| load(bytes, block_start + ahead));
            let (comma, next_comma) = (is(this, b','), is(next, b','));
            let malformed = comma & (next_comma | (is(next, b'0') & is_digit(after)));
            if (!(is_digit(next) | next_comma) | malformed).any() {
                break;
            }
            let commas = next_comma.to_bitmask();
            if commas != 0 {
                count += commas.count_ones();
                at = block_start + BLOCK - commas.leading_zeros() as usize;
            }
            block_start += BLOCK;
        }
    }
}
