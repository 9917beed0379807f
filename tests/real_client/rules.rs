//! What the Messages API refuses, at the tight limits that hold on every host.

use std::collections::HashSet;
use std::io::Cursor;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::ImageReader;
use serde_json::Value;

use crate::request::{Request, blocks, is_thinking};

const REQUEST_BYTES: usize = 32 << 20;
const IMAGE_BASE64_BYTES: usize = 5 << 20;
const IMAGES: usize = 100;
const EDGE: u32 = 8000;
const MANY_IMAGES: usize = 20;
const EDGE_AMONG_MANY: u32 = 2000;
const PDF_PAGES: usize = 100;
const TOOL_NAME: usize = 200;

/// One line for each rule that the request breaks.
pub fn broken(request: &Request) -> Vec<String> {
    let mut faults = [content(request), pairing(request), media(request)].concat();
    if request.body.is_null() {
        faults.push("the body is not valid JSON".into());
    }
    if request.bytes > REQUEST_BYTES {
        faults.push(format!("the request takes {} bytes", request.bytes));
    }
    faults
}

fn content(request: &Request) -> Vec<String> {
    let empty_messages = (request.messages().iter())
        .filter(|message| message["role"] != "system" && blocks(message).is_empty())
        .map(|_| "a message is empty");
    let all = request.all_blocks();
    let bad_blocks = all.iter().filter_map(block_fault);
    empty_messages.chain(bad_blocks).map(String::from).collect()
}

fn block_fault(block: &Value) -> Option<&'static str> {
    let string = |key: &str| block[key].as_str().unwrap_or_default();
    let has_content = !string("content").is_empty() || block["content"][0].is_object();
    Some(match string("type") {
        "" => "a block has no type",
        "text" if string("text").trim().is_empty() => "a text block is blank",
        "thinking" if string("signature").is_empty() => "thinking is unsigned",
        "tool_use" if !block["input"].is_object() => "a tool input is no object",
        "tool_use" if !(1..=TOOL_NAME).contains(&string("name").len()) => "a tool name is invalid",
        "tool_result" if block["is_error"] == true && !has_content => "an error result is empty",
        _ => return None,
    })
}

/// The API reads neighbouring messages of one role as a single turn.
fn turns(request: &Request) -> Vec<Vec<Value>> {
    let spoken: Vec<_> = (request.messages().iter()).filter(|message| message["role"] != "system").collect();
    spoken
        .chunk_by(|a, b| a["role"] == b["role"])
        .map(|run| run.iter().copied().flat_map(blocks).collect())
        .collect()
}

fn pairing(request: &Request) -> Vec<String> {
    let ids = |turn: &[Value], kind: &str, key: &str| -> Vec<String> {
        let matching = turn.iter().filter(|block| block["type"] == kind);
        matching.map(|block| block[key].to_string()).collect()
    };
    let mut faults = Vec::new();
    let mut used = HashSet::new();
    let mut open_calls = Vec::new();
    // The empty turn at the end leaves a final call unanswered.
    for turn in turns(request).into_iter().chain([Vec::new()]) {
        let results = ids(&turn, "tool_result", "tool_use_id");
        if ids(&turn[..results.len()], "tool_result", "tool_use_id") != results {
            faults.push("a result comes after other content".into());
        }
        for id in results {
            match open_calls.iter().position(|call| *call == id) {
                Some(at) => drop(open_calls.remove(at)),
                None => faults.push(format!("result {id} has no call")),
            }
        }
        faults.extend(open_calls.iter().map(|id| format!("call {id} has no result")));
        open_calls = ids(&turn, "tool_use", "id");
        let repeated = open_calls.iter().filter(|&id| !used.insert(id.clone()));
        faults.extend(repeated.map(|id| format!("call id {id} is used twice")));
        if turn.last().is_some_and(is_thinking) {
            faults.push("a turn ends in thinking".into());
        }
    }
    faults
}

fn media(request: &Request) -> Vec<String> {
    let (images, documents) = (request.blocks_of("image"), request.blocks_of("document"));
    let many = images.len() + documents.len() > MANY_IMAGES;
    let edge = if many { EDGE_AMONG_MANY } else { EDGE };
    let mut faults: Vec<_> = inline(&images).filter_map(|source| image_fault(source, edge)).collect();
    if images.len() > IMAGES {
        faults.push(format!("there are {} images", images.len()));
    }
    let mut pages = 0;
    for source in inline(&documents) {
        let bytes = decoded(source);
        let text = String::from_utf8_lossy(&bytes).replace(' ', "");
        if !text.starts_with("%PDF-") || !text.contains("%%EOF") {
            faults.push("a document is no PDF".into());
        }
        pages += text.matches("/Type/Page").count() - text.matches("/Type/Pages").count();
    }
    if pages > PDF_PAGES {
        faults.push(format!("there are {pages} PDF pages"));
    }
    faults
}

fn inline(media: &[Value]) -> impl Iterator<Item = &Value> {
    let sources = media.iter().map(|block| &block["source"]);
    sources.filter(|source| source["type"] == "base64")
}

fn decoded(source: &Value) -> Vec<u8> {
    let data = source["data"].as_str().unwrap_or_default();
    STANDARD.decode(data).unwrap_or_default()
}

fn image_fault(source: &Value, edge: u32) -> Option<String> {
    if source["data"].as_str().map_or(0, str::len) > IMAGE_BASE64_BYTES {
        return Some("an image is over 5 MiB".into());
    }
    let reader = ImageReader::new(Cursor::new(decoded(source)));
    let reader = reader.with_guessed_format().unwrap();
    let (Some(format), Ok(image)) = (reader.format(), reader.decode()) else {
        return Some("an image does not decode".into());
    };
    if source["media_type"] != format.to_mime_type() {
        return Some(format!("an image is mislabelled as {}", source["media_type"]));
    }
    (image.width().max(image.height()) > edge).then(|| format!("an image is over {edge} px"))
}

mod tests {
    use serde_json::json;

    use super::*;
    use crate::support::claude::{image_block, pdf_block, text_block};
    use crate::support::pictures::{Picture, pdf};

    /// Turns that alternate, starting with the user.
    fn request(turns: &[&[Value]]) -> Request {
        let roles = ["user", "assistant"].into_iter().cycle();
        let message = |(content, role)| json!({"role": role, "content": content});
        Request::of(turns.iter().zip(roles).map(message).collect())
    }

    #[track_caller]
    fn assert_breaks(turns: &[&[Value]], rule: &str) {
        let faults = broken(&request(turns));
        assert!(faults.len() == 1 && faults[0].contains(rule), "{faults:?}");
    }

    fn hello() -> Value {
        text_block("Hello")
    }

    fn call() -> Value {
        json!({"type": "tool_use", "id": "a", "name": "Bash", "input": {}})
    }

    fn result() -> Value {
        json!({"type": "tool_result", "tool_use_id": "a", "content": ""})
    }

    fn thinking() -> Value {
        json!({"type": "thinking", "thinking": "", "signature": "c2ln"})
    }

    fn with(mut block: Value, key: &str, value: Value) -> Value {
        block[key] = value;
        block
    }

    fn image(width: u32) -> Value {
        image_block(&Picture::png(width, 2, 0))
    }

    #[test]
    fn a_sound_request_breaks_nothing() {
        let prompt = [hello(), image(8000), pdf_block(&pdf(100))];
        let sound = request(&[&prompt, &[thinking(), call()], &[result(), hello()]]);
        assert_eq!(broken(&sound), [""; 0]);
    }

    #[test]
    fn bad_content_is_refused() {
        assert_breaks(&[&[]], "message is empty");
        assert_breaks(&[&[json!({})]], "no type");
        assert_breaks(&[&[text_block(" \n")]], "blank");
        let unsigned = with(thinking(), "signature", json!(""));
        assert_breaks(&[&[hello()], &[unsigned, hello()]], "unsigned");
        for (call, result, rule) in [
            (with(call(), "input", json!("{")), result(), "no object"),
            (with(call(), "name", json!("x".repeat(201))), result(), "name"),
            (call(), with(result(), "is_error", json!(true)), "error result"),
            (call(), with(result(), "content", json!([text_block("")])), "blank"),
        ] {
            assert_breaks(&[&[hello()], &[call], &[result]], rule);
        }
    }

    #[test]
    fn a_lone_surrogate_is_refused() {
        let request = Request::parse(br#"{"messages":[{"role":"user","content":"\ud83d"}]}"#);
        assert_eq!(broken(&request), ["the body is not valid JSON"]);
    }

    #[test]
    fn bad_pairing_is_refused() {
        assert_breaks(&[&[result()]], "has no call");
        assert_breaks(&[&[hello()], &[call()]], "has no result");
        assert_breaks(&[&[hello()], &[call()], &[hello()]], "has no result");
        assert_breaks(&[&[hello()], &[call()], &[hello(), result()]], "after other");
        assert_breaks(&[&[hello()], &[call()], &[result()], &[call()], &[result()]], "twice");
        assert_breaks(&[&[hello()], &[thinking()], &[hello()]], "ends in thinking");
    }

    #[test]
    fn bad_media_is_refused() {
        let source = |key: &str, value: &str| {
            let mut block = image(2);
            block["source"][key] = json!(value);
            block
        };
        assert_breaks(&[&[image(8001)]], "8000 px");
        assert_breaks(&[&[vec![image(2); 20], vec![image(2001)]].concat()], "2000 px");
        assert_breaks(&[&vec![image(2); 101]], "101 images");
        assert_breaks(&[&[source("data", "bm90IGFuIGltYWdl")]], "does not decode");
        assert_breaks(&[&[source("data", &"A".repeat(IMAGE_BASE64_BYTES + 4))]], "5 MiB");
        assert_breaks(&[&[source("media_type", "image/jpeg")]], "mislabelled");
        assert_breaks(&[&[pdf_block(&pdf(1)[..80])]], "no PDF");
        assert_breaks(&[&[pdf_block(&pdf(101))]], "101 PDF pages");
    }

    #[test]
    fn an_oversized_request_is_refused() {
        let mut large = request(&[&[hello()]]);
        large.bytes = REQUEST_BYTES + 1;
        assert_eq!(broken(&large), ["the request takes 33554433 bytes"]);
    }
}
