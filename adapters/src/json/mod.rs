//! JSON as the agents' own parsers accept it, with the byte span of every value.
//!
//! Lone surrogate escapes and invalid UTF-8 are valid here, and the last of two equal keys wins.

mod block;
mod fields;
mod quoted;
mod scan;
mod text;
mod value;

pub use fields::Field;
pub use scan::{MAX_VALUES, Scanner};
pub use text::{decode, lone_surrogates, parse, quote, quote_like, unescape};
pub use value::{Document, Type, Value};

#[cfg(test)]
mod tests;
