//! Tests on many bytes at once.

use wide::u8x32;

pub const BLOCK: usize = 32;

/// The block at `at`. Past the end it holds NULs, which no JSON value accepts.
#[inline(always)]
pub fn load(bytes: &[u8], at: usize) -> u8x32 {
    let rest = bytes.get(at..).unwrap_or_default();
    match rest.first_chunk::<BLOCK>() {
        Some(block) => u8x32::new(*block),
        None => {
            let mut block = [0; BLOCK];
            block[..rest.len()].copy_from_slice(rest);
            u8x32::new(block)
        }
    }
}

#[inline(always)]
pub fn is(block: u8x32, byte: u8) -> u8x32 {
    block.simd_eq(u8x32::splat(byte))
}

#[inline(always)]
pub fn is_digit(block: u8x32) -> u8x32 {
    let value = block - u8x32::splat(b'0');
    value.min(u8x32::splat(9)).simd_eq(value)
}

/// What cannot stand for itself in a string.
#[inline(always)]
pub fn is_special(block: u8x32) -> u8x32 {
    is(block, b'"') | is(block, b'\\') | block.min(u8x32::splat(0x1f)).simd_eq(block)
}
