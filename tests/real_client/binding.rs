//! The rule that ties a thinking block to everything that came before it.
//!
//! Real signatures cannot be checked offline. Instead, each block is remembered with what
//! preceded it in a request that is taken to be valid.

use std::collections::HashMap;

use serde_json::Value;

use crate::request::{Request, blocks, is_thinking};

#[derive(Default)]
pub struct Bindings {
    by_signature: HashMap<String, Vec<Prefix>>,
}

/// What precedes a place in a request.
#[derive(Clone, Default)]
struct Prefix {
    content: blake3::Hasher,
    signatures: Vec<String>,
}

impl Prefix {
    fn add(&mut self, role: &str, mut part: Value) {
        if let Some(fields) = part.as_object_mut() {
            fields.remove("cache_control");
        }
        part.sort_all_objects();
        self.content.update(format!("{role}{part}").as_bytes());
    }

    /// Older thinking may be dropped from the start, but neither skipped nor put back.
    fn admits(&self, now: &Self) -> bool {
        self.content.finalize() == now.content.finalize() && self.signatures.ends_with(&now.signatures)
    }
}

impl Bindings {
    /// Takes the thinking in this request to be valid where it stands.
    pub fn trust(&mut self, request: &Request) {
        walk(request, |signature, prefix| self.bind(signature, prefix));
    }

    /// Records thinking that was given in answer to this request.
    pub fn issue(&mut self, signature: &str, request: &Request) {
        self.bind(signature, &walk(request, |_, _| {}));
    }

    pub fn broken(&self, request: &Request) -> Vec<String> {
        let mut faults = Vec::new();
        walk(request, |signature, now| {
            let mut known = self.by_signature.get(signature).into_iter().flatten();
            if !known.any(|then| then.admits(now)) {
                let rank = now.signatures.len() + 1;
                faults.push(format!("thinking block {rank} is bound to another conversation"));
            }
        });
        faults.truncate(1);
        faults
    }

    fn bind(&mut self, signature: &str, prefix: &Prefix) {
        let known = self.by_signature.entry(signature.into()).or_default();
        known.push(prefix.clone());
    }
}

/// Visits each thinking block, and returns the prefix of whatever follows the request.
fn walk(request: &Request, mut visit: impl FnMut(&str, &Prefix)) -> Prefix {
    let mut prefix = Prefix::default();
    let list = |key: &str| request.body[key].as_array().into_iter().flatten();
    // The billing header differs between requests and is not part of the prompt.
    let is_header = |text: &str| text.starts_with("x-anthropic-billing-header");
    for part in list("system").filter(|part| !part["text"].as_str().is_some_and(is_header)) {
        prefix.add("prompt", part.clone());
    }
    for tool in list("tools").filter(|tool| tool["defer_loading"] != true) {
        prefix.add("tool", tool.clone());
    }
    for message in request.messages() {
        for block in blocks(message) {
            if is_thinking(&block) {
                let signature = block["signature"].as_str().or(block["data"].as_str());
                let signature = signature.unwrap_or_default();
                visit(signature, &prefix);
                prefix.signatures.push(signature.into());
            } else {
                prefix.add(message["role"].as_str().unwrap_or_default(), block);
            }
        }
    }
    prefix
}

mod tests {
    use serde_json::json;

    use super::*;

    /// A digit is a thinking block with that signature, and any other character a text.
    fn request(sketch: &str) -> Request {
        let block = |c: char| match c {
            '0'..='9' => json!({"type": "thinking", "signature": c}),
            _ => json!({"type": "text", "text": c}),
        };
        let content: Value = sketch.chars().map(block).collect();
        Request::of(json!([{"role": "assistant", "content": content}]))
    }

    fn holds(bindings: &Bindings, sketch: &str) -> bool {
        bindings.broken(&request(sketch)).is_empty()
    }

    #[test]
    fn thinking_needs_its_prefix_and_no_gap() {
        let mut bindings = Bindings::default();
        bindings.trust(&request("a1b2c3d"));
        for valid in ["a1b2c3d", "ab2c3d", "a1bXd", "Xbcd"] {
            assert!(holds(&bindings, valid), "{valid}");
        }
        for invalid in ["a1X2cd", "a1bc3d", "a9bcd"] {
            assert!(!holds(&bindings, invalid), "{invalid}");
        }
    }

    #[test]
    fn removed_thinking_cannot_return_under_newer_thinking() {
        let mut bindings = Bindings::default();
        bindings.trust(&request("a1b"));
        bindings.issue("2", &request("abc"));
        assert!(holds(&bindings, "abc2d"));
        assert!(!holds(&bindings, "a1bc2d"));
    }

    #[test]
    fn thinking_is_bound_to_the_system_prompt_and_the_tools() {
        let mut bindings = Bindings::default();
        bindings.trust(&request("a1b"));
        for key in ["system", "tools"] {
            let mut changed = request("a1b");
            changed.body[key] = json!([{"text": "new"}]);
            assert_eq!(bindings.broken(&changed).len(), 1, "{key}");
        }
    }
}
