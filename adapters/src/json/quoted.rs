//! Finds where a string ends. Most of a log's bytes pass through here.

use wide::u8x32;

use super::block::{BLOCK, is, is_special, load};
use super::value::Node;

/// For the string whose text starts at `at`: its closing quote, and the kinds of escape in it.
/// `None` unless it is valid.
#[inline(always)]
pub fn closing_quote(bytes: &[u8], mut at: usize) -> Option<(usize, u32)> {
    loop {
        let special = is_special(load(bytes, at)).to_bitmask();
        if special != 0 {
            at += special.trailing_zeros() as usize;
            return if *bytes.get(at)? == b'"' { Some((at, 0)) } else { through_escapes(bytes, at) };
        }
        at += BLOCK;
    }
}

/// Text has an escape on every line. A branch for each would be mispredicted, so the usual ones are
/// passed over with a bit for each byte.
fn through_escapes(bytes: &[u8], mut at: usize) -> Option<(usize, u32)> {
    let (mut escapes, mut carry) = (Node::ESCAPED, 0);
    loop {
        let (low, high) = (load(bytes, at), load(bytes, at + BLOCK));
        let bits = |test: fn(u8x32) -> u8x32| {
            u64::from(test(low).to_bitmask()) | u64::from(test(high).to_bitmask()) << BLOCK
        };
        let backslashes = bits(|block| is(block, b'\\'));
        let letters = escaped(backslashes, &mut carry);
        let ends = bits(is_special) & !backslashes & !letters;
        let usual = bits(|block| is(block, b'n') | is(block, b't') | is(block, b'"') | is(block, b'\\'));
        let inside = ends ^ ends.wrapping_sub(1);
        let mut unusual = letters & inside & !usual;
        while unusual != 0 {
            escapes |= escape(bytes, at + unusual.trailing_zeros() as usize)?;
            unusual &= unusual - 1;
        }
        if ends != 0 {
            let end = at + ends.trailing_zeros() as usize;
            return (*bytes.get(end)? == b'"').then_some((end, escapes));
        }
        at += 2 * BLOCK;
    }
}

/// The bytes that a backslash escapes. `carry` says so of the first one, and afterwards of the one
/// after the last.
#[inline(always)]
fn escaped(backslashes: u64, carry: &mut u64) -> u64 {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let runs = backslashes & !*carry;
    let starts = runs & !(runs << 1);
    // Adding its first bit to a run clears it, which tells runs apart by where they start.
    let from_even = runs & !runs.wrapping_add(starts & EVEN);
    let escaping = (from_even & EVEN) | (runs & !from_even & !EVEN);
    escaping << 1 | std::mem::replace(carry, escaping >> 63)
}

/// Validates the unusual escape whose letter is at `at`, and says whether it can be half a character.
#[inline(always)]
fn escape(bytes: &[u8], at: usize) -> Option<u32> {
    match bytes.get(at..)? {
        [b'u', rest @ ..] => {
            let digits = rest.first_chunk::<4>().filter(|digits| digits.iter().all(u8::is_ascii_hexdigit))?;
            Some(if digits[0] | 0x20 == b'd' { Node::MAY_HOLD_SURROGATE } else { 0 })
        }
        [b'/' | b'b' | b'f' | b'r', ..] => Some(0),
        _ => None,
    }
}
