//! The parts of a display copy or a progress row that exist only to be drawn.

use crate::Rewrite;
use crate::json::{Type, Value};

/// Only known keys are emptied: on resume, the client reads others, such as a background task's
/// `outputFile`, and puts them in the request.
const DRAWN: [&str; 25] = [
    "stdout",
    "stderr",
    "content",
    "base64",
    "cells",
    "originalFile",
    "originalFileContents",
    "oldString",
    "newString",
    "structuredPatch",
    "edits",
    "original_file",
    "updated_file",
    "new_source",
    "patch",
    "filenames",
    "result",
    "results",
    "output",
    "fullOutput",
    "oldTodos",
    "normalizedMessages",
    "text",
    "thinking",
    "data",
];
/// In a progress row, which nothing reads back.
const DRAWN_IN_PROGRESS: [&str; 2] = ["prompt", "command"];
/// Emptying less than this would not pay for its place in the journal.
const SMALL: u64 = 24;
const MAX_DEPTH: usize = 6;

fn visit_drawn(copy: Value, is_progress: bool, depth: usize, visit: &mut impl FnMut(Value)) {
    for (key, value) in copy.members().filter(|(_, value)| value.span().len() > SMALL) {
        if value.is_object() && depth < MAX_DEPTH {
            visit_drawn(value, is_progress, depth + 1, visit);
        } else if (value.is_string() || value.is_array())
            && DRAWN.iter().chain(DRAWN_IN_PROGRESS.iter().filter(|_| is_progress)).any(|drawn| key == *drawn)
        {
            visit(value);
        }
    }
}

fn for_each_drawn(copy: Value, is_progress: bool, mut visit: impl FnMut(Value)) {
    match copy.kind() {
        Type::String | Type::Array if copy.span().len() > SMALL => visit(copy),
        _ => visit_drawn(copy, is_progress, 0, &mut visit),
    }
}

pub fn bytes(copy: Value, is_progress: bool) -> u64 {
    let mut bytes = 0;
    for_each_drawn(copy, is_progress, |value| bytes += value.span().len() - 2);
    bytes
}

/// Every key keeps its type, which the terminal interface needs.
pub fn remove(copy: Value, is_progress: bool, out: &mut Rewrite) {
    for_each_drawn(copy, is_progress, |value| {
        out.replace(value.span(), if value.is_string() { "\"\"" } else { "[]" })
    });
}
