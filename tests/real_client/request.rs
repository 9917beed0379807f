//! A Messages API request, as the stand-in received it.

use serde_json::Value;

use crate::support::claude::text_block;

#[derive(Clone)]
pub struct Request {
    /// Null when the body is not strict JSON, as with a lone surrogate.
    pub body: Value,
    pub bytes: usize,
}

impl Request {
    pub fn parse(raw: &[u8]) -> Self {
        Self { body: serde_json::from_slice(raw).unwrap_or_default(), bytes: raw.len() }
    }

    #[cfg(test)]
    pub fn of(messages: Value) -> Self {
        Self::parse(serde_json::json!({"messages": messages}).to_string().as_bytes())
    }

    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    /// Every block, those inside tool results included.
    pub fn all_blocks(&self) -> Vec<Value> {
        let mut all = Vec::new();
        for block in self.messages().iter().flat_map(blocks) {
            let inner = match &block["content"] {
                Value::Array(inner) if block["type"] == "tool_result" => inner.clone(),
                _ => Vec::new(),
            };
            all.push(block);
            all.extend(inner);
        }
        all
    }

    pub fn blocks_of(&self, kind: &str) -> Vec<Value> {
        let mut all = self.all_blocks();
        all.retain(|block| block["type"] == kind);
        all
    }

    /// All that the model can read: text, results, and the strings in tool inputs.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for block in self.all_blocks() {
            let input = block["input"].as_object().into_iter().flat_map(|input| input.values());
            let values = [&block["text"], &block["content"]].into_iter().chain(input);
            for string in values.filter_map(Value::as_str) {
                text.push_str(string);
                text.push('\n');
            }
        }
        text
    }
}

/// The content of a message, where a string stands for one text block.
pub fn blocks(message: &Value) -> Vec<Value> {
    match &message["content"] {
        Value::String(text) => vec![text_block(text)],
        Value::Array(blocks) => blocks.clone(),
        _ => Vec::new(),
    }
}

pub fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}
