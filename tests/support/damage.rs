//! The ways in which a Claude Code transcript breaks, each as a function on its bytes.
//!
//! They work on any healthy transcript of a few turns, and they destroy no dialogue: a perfect
//! repair gets all of it back.

use Remedy::{PrintedFix, Repair, RepairSideBranches};
use Symptom::{Healed, HistoryLost, Refused, Summarised, Unseen};
use serde_json::{Value, json};

use super::claude::{self, image_block, pdf_block, text_block};
use super::filler;
use super::pictures::{self, Picture};
use super::transcript::{Transcript, assistant_row, exchange, is_reply, reply_row, user_row};

pub struct Damage {
    /// What `doctor` calls it.
    pub code: &'static str,
    pub inject: fn(&[u8]) -> Vec<u8>,
    pub symptom: Symptom,
    pub remedy: Remedy,
    /// It adds megabytes, so loops over many sessions may want to leave it out.
    pub bulky: bool,
}

/// What the pinned client does with the damaged transcript.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symptom {
    /// It sends nothing, or a request that breaks a rule.
    Refused,
    HistoryLost,
    Summarised,
    /// It sends a valid request with all the dialogue, so the finding is no error.
    Healed,
    /// The request looks valid: the harm lies elsewhere, or only the live API can tell.
    Unseen,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    Repair,
    RepairSideBranches,
    /// The command in the finding's `fix`.
    PrintedFix,
    /// Nothing in the file is wrong.
    None,
}

const fn kind(code: &'static str, inject: fn(&[u8]) -> Vec<u8>, symptom: Symptom) -> Damage {
    Damage { code, inject, symptom, remedy: Repair, bulky: false }
}

impl Damage {
    const fn remedy(self, remedy: Remedy) -> Self {
        Self { remedy, ..self }
    }

    const fn bulky(self) -> Self {
        Self { bulky: true, ..self }
    }
}

#[rustfmt::skip]
pub const KINDS: &[Damage] = &[
    kind("too-many-images", too_many_images, Refused),
    kind("many-images-oversized", many_images_oversized, Refused),
    kind("image-dimensions", image_dimensions, Refused),
    kind("image-bytes", image_bytes, Refused).bulky(),
    kind("image-corrupt", image_corrupt, Refused),
    kind("image-mislabelled", image_mislabelled, Refused),
    kind("pdf-invalid", pdf_invalid, Refused),
    kind("pdf-too-large", pdf_too_large, Refused),
    kind("request-too-large", request_too_large, Refused).bulky(),
    kind("context-bomb", context_bomb, Healed).remedy(PrintedFix).bulky(),
    kind("context-near-window", context_near_window, Healed).remedy(PrintedFix).bulky(),
    kind("context-full", context_full, Summarised).bulky(),
    kind("log-oversized", log_oversized, Healed).remedy(PrintedFix).bulky(),
    kind("call-without-result", call_without_result, Healed),
    kind("result-without-call", result_without_call, Healed),
    kind("duplicate-call-id", duplicate_call_id, Healed),
    kind("duplicate-rows", duplicate_rows, Healed),
    kind("blank-text", blank_text_in_result, Refused),
    kind("empty-error-result", empty_error_result, Refused),
    kind("lone-surrogate", lone_surrogate, Healed),
    kind("unsigned-thinking", unsigned_thinking, Refused),
    kind("tool-name", tool_name, Healed),
    kind("tool-input", tool_input, Healed),
    kind("display-copy", display_copy, Unseen),
    kind("torn-tail", torn_tail, Unseen),
    kind("bad-line", bad_line, HistoryLost),
    kind("glued-rows", glued_rows, HistoryLost),
    kind("nul-bytes", nul_bytes, HistoryLost),
    kind("dangling-parent", dangling_parent, HistoryLost),
    kind("dangling-parent", null_parent, HistoryLost),
    kind("parent-cycle", parent_cycle, HistoryLost),
    kind("missing-preserved-row", missing_preserved_row, HistoryLost),
    kind("side-branch", side_branch, HistoryLost).remedy(RepairSideBranches),
    kind("thinking-rejected", thinking_rejected, Unseen),
    kind("stale-tool-reference", stale_tool_reference, Unseen),
    kind("server-block", server_block, Unseen),
    kind("synthetic-tail", synthetic_tail, Unseen),
    kind("api-error", unexplained_error, Unseen).remedy(Remedy::None),
];

fn at_middle(log: &[u8], change: impl FnOnce(&mut Transcript, usize)) -> Vec<u8> {
    let mut transcript = Transcript::parse(log);
    let seam = transcript.middle_seam();
    change(&mut transcript, seam);
    transcript.bytes()
}

fn with_rows(log: &[u8], rows: impl IntoIterator<Item = Value>) -> Vec<u8> {
    at_middle(log, |transcript, seam| {
        transcript.insert(seam, rows.into_iter().collect());
    })
}

fn shell(label: &str, content: Value) -> [Value; 2] {
    exchange(label, "Bash", json!({"command": label}), content)
}

fn read(path: &str, block: Value) -> [Value; 2] {
    exchange(path, "Read", json!({"file_path": path}), json!([block]))
}

fn first_block(row: &mut Value) -> &mut Value {
    &mut row["message"]["content"][0]
}

// Media

fn with_screenshots(log: &[u8], pictures: impl IntoIterator<Item = Picture>) -> Vec<u8> {
    let rows = pictures.into_iter().enumerate().flat_map(|(at, picture)| {
        let [call, mut result] = read(&format!("/shots/{at}.png"), image_block(&picture));
        result["toolUseResult"] = claude::image_display(&picture);
        [call, result]
    });
    with_rows(log, rows)
}

fn too_many_images(log: &[u8]) -> Vec<u8> {
    with_screenshots(log, (0..105).map(|seed| Picture::png(40, 30, seed)))
}

fn many_images_oversized(log: &[u8]) -> Vec<u8> {
    let width = |seed| if seed % 8 == 0 { 2400 } else { 320 };
    with_screenshots(log, (0..24).map(|seed| Picture::png(width(seed), 90, seed)))
}

fn image_dimensions(log: &[u8]) -> Vec<u8> {
    with_screenshots(log, [Picture::png(60, 8200, 0)])
}

fn image_bytes(log: &[u8]) -> Vec<u8> {
    with_screenshots(log, [Picture::noisy(2000, 2000, 0)])
}

fn image_corrupt(log: &[u8]) -> Vec<u8> {
    let mut picture = Picture::png(40, 30, 0);
    picture.bytes = b"<html>404: no such screenshot</html>".to_vec();
    with_screenshots(log, [picture])
}

fn image_mislabelled(log: &[u8]) -> Vec<u8> {
    let mut picture = Picture::jpeg(64, 48, 0);
    picture.format = "png";
    with_screenshots(log, [picture])
}

fn request_too_large(log: &[u8]) -> Vec<u8> {
    let image = |seed| image_block(&Picture::noisy(1900, 1900, seed));
    with_rows(log, (0..8).flat_map(|seed| read(&format!("/scans/{seed}.png"), image(seed))))
}

fn pdf_invalid(log: &[u8]) -> Vec<u8> {
    with_rows(log, read("/manual.pdf", pdf_block(b"<html>Sign in to download</html>")))
}

fn pdf_too_large(log: &[u8]) -> Vec<u8> {
    with_rows(log, read("/manual.pdf", pdf_block(&pictures::pdf(120))))
}

// Size

/// Adds outputs until the context holds `total` tokens, and records that in later replies.
fn filled_to(log: &[u8], total: u64, outputs: u64) -> Vec<u8> {
    at_middle(log, |transcript, seam| {
        let each = (total - transcript.tokens()) / outputs;
        let rows = (0..outputs).flat_map(|part| {
            let command = format!("cat trace-{part}.log");
            shell(&command, json!(filler::output(&command, each as usize * 3)))
        });
        transcript.insert(seam, rows.collect());
        for at in seam..transcript.rows.len() {
            if is_reply(&transcript.rows[at]) {
                let added = each * outputs.min((at - seam) as u64 / 2);
                transcript.edit(at, |row| {
                    // The client resumes with the session's model, which sets the window.
                    row["message"]["model"] = json!(claude::MILLION_TOKEN_MODEL);
                    let usage = &mut row["message"]["usage"];
                    let cached = usage["cache_read_input_tokens"].as_u64().unwrap_or(0);
                    usage["cache_read_input_tokens"] = json!(cached + added);
                    // The client prefers this breakdown, where there is one, to the totals.
                    usage.as_object_mut().unwrap().shift_remove("iterations");
                });
            }
        }
    })
}

fn context_bomb(log: &[u8]) -> Vec<u8> {
    filled_to(log, 600_000, 1)
}

fn context_near_window(log: &[u8]) -> Vec<u8> {
    filled_to(log, 930_000, 100)
}

fn context_full(log: &[u8]) -> Vec<u8> {
    filled_to(log, 1_010_000, 100)
}

fn log_oversized(log: &[u8]) -> Vec<u8> {
    let original = filler::output("generated table", 4_000_000);
    let edits = (0..28).flat_map(|at| edit(&format!("/table-{at}.txt"), &original));
    with_rows(log, edits)
}

// Content

fn edit(path: &str, original: &str) -> [Value; 2] {
    let input = json!({"file_path": path, "old_string": "slow", "new_string": "fast"});
    let [call, mut result] = exchange(path, "Edit", input, json!(format!("Updated {path}")));
    result["toolUseResult"] = claude::edit_display(path, original, "slow", "fast");
    [call, result]
}

fn call_without_result(log: &[u8]) -> Vec<u8> {
    let [call, _] = shell("sleep 600", json!(""));
    with_rows(log, [call, user_row(json!("Are you still there?"))])
}

fn result_without_call(log: &[u8]) -> Vec<u8> {
    let [_, result] = shell("uptime", json!("up 3 days"));
    with_rows(log, [result])
}

fn duplicate_call_id(log: &[u8]) -> Vec<u8> {
    let first = shell("date", json!("Monday"));
    let [mut call, result] = shell("date", json!("Tuesday"));
    call["message"]["id"] = json!("msg_01SecondUseOfOneCallId0");
    with_rows(log, first.into_iter().chain([call, result]))
}

fn duplicate_rows(log: &[u8]) -> Vec<u8> {
    at_middle(log, |transcript, seam| {
        let again = transcript.lines[seam.saturating_sub(8)..seam].to_vec();
        transcript.lines.splice(seam..seam, again);
    })
}

fn blank_text_in_result(log: &[u8]) -> Vec<u8> {
    with_rows(log, shell("ls", json!([text_block("a.txt"), text_block("")])))
}

fn empty_error_result(log: &[u8]) -> Vec<u8> {
    let [call, mut result] = shell("false", json!(""));
    first_block(&mut result)["is_error"] = json!(true);
    with_rows(log, [call, result])
}

fn lone_surrogate(log: &[u8]) -> Vec<u8> {
    let damaged = with_rows(log, shell("head -c 9 notes", json!("cut at HALF_AN_EMOJI")));
    let text = String::from_utf8(damaged).unwrap();
    text.replace("HALF_AN_EMOJI", r"\ud83d").into_bytes()
}

/// A call that follows thinking in the same message.
fn considered_call(signature: &str) -> [Value; 3] {
    let thinking = json!({"type": "thinking", "thinking": "Look first.", "signature": signature});
    let [call, result] = shell("pwd", json!("/project"));
    [assistant_row("pwd", thinking), call, result]
}

fn unsigned_thinking(log: &[u8]) -> Vec<u8> {
    with_rows(log, considered_call(""))
}

fn tool_name(log: &[u8]) -> Vec<u8> {
    let name = "run_the_tests_".repeat(20);
    with_rows(log, exchange("long name", &name, json!({}), json!("No such tool")))
}

fn tool_input(log: &[u8]) -> Vec<u8> {
    let input = json!("{\"command\": \"ls");
    with_rows(log, exchange("cut input", "Bash", input, json!("Invalid input")))
}

fn display_copy(log: &[u8]) -> Vec<u8> {
    let [call, mut result] = edit("/speed.txt", "slow\n");
    let display = result["toolUseResult"].as_object_mut().unwrap();
    display.shift_remove("filePath");
    with_rows(log, [call, result])
}

// Lines and links

fn cut_in_half(line: &mut Vec<u8>) {
    line.truncate(line.len() / 2);
}

fn torn_tail(log: &[u8]) -> Vec<u8> {
    let mut transcript = Transcript::parse(log);
    transcript.append(vec![user_row(json!("This prompt was never written whole."))]);
    let _pointer = transcript.lines.pop();
    cut_in_half(transcript.lines.last_mut().unwrap());
    transcript.bytes()
}

fn bad_line(log: &[u8]) -> Vec<u8> {
    at_middle(log, |transcript, seam| {
        let notice = json!({"type": "system", "subtype": "informational", "content": "Saved."});
        transcript.insert(seam, vec![notice]);
        cut_in_half(&mut transcript.lines[seam]);
        transcript.lines[seam].push(b'\n');
    })
}

fn glued_rows(log: &[u8]) -> Vec<u8> {
    at_middle(log, |transcript, seam| {
        let parent = transcript.parent_of(seam);
        transcript.lines[parent - 1].pop();
    })
}

fn nul_bytes(log: &[u8]) -> Vec<u8> {
    at_middle(log, |transcript, seam| {
        let parent = transcript.parent_of(seam);
        transcript.lines[parent].splice(0..0, [0; 512]);
    })
}

fn dangling_parent(log: &[u8]) -> Vec<u8> {
    at_middle(log, |transcript, seam| {
        transcript.edit(seam, |row| row["parentUuid"] = json!(filler::uuid("never written")));
    })
}

fn null_parent(log: &[u8]) -> Vec<u8> {
    at_middle(log, |transcript, seam| {
        transcript.edit(seam, |row| row["parentUuid"] = Value::Null);
    })
}

fn parent_cycle(log: &[u8]) -> Vec<u8> {
    at_middle(log, |transcript, seam| {
        let mut later = transcript.chain().into_iter().skip_while(|&at| at != seam);
        let child = transcript.rows[later.nth(1).unwrap()]["uuid"].clone();
        transcript.edit(seam, |row| row["parentUuid"] = child);
    })
}

/// A compaction that preserves the whole conversation, and one row that does not exist.
fn missing_preserved_row(log: &[u8]) -> Vec<u8> {
    let mut transcript = Transcript::parse(log);
    let live = transcript.live().into_iter().map(|at| &transcript.rows[at]);
    let mut kept: Vec<_> =
        live.filter(|row| row["subtype"] != "compact_boundary").map(|row| row["uuid"].clone()).collect();
    kept.insert(kept.len() / 2, json!(filler::uuid("never written")));

    let anchor = filler::uuid("summary");
    let boundary = json!({
        "parentUuid": null, "logicalParentUuid": kept.last(), "type": "system",
        "subtype": "compact_boundary", "content": "Conversation compacted",
        "compactMetadata": {
            "trigger": "manual", "preTokens": transcript.tokens(),
            "preservedMessages": {"anchorUuid": anchor, "uuids": kept, "allUuids": kept},
        },
    });
    let mut summary = user_row(json!("Summary: the work so far went well."));
    claude::extend(&mut summary, json!({"uuid": anchor, "isCompactSummary": true}));
    let (prompt, reply) = (user_row(json!("Carry on.")), reply_row("Carrying on."));
    transcript.append(vec![boundary, summary, prompt, reply]);
    transcript.bytes()
}

/// The chain runs through a progress row that skips the middle half of the conversation.
fn side_branch(log: &[u8]) -> Vec<u8> {
    let mut transcript = Transcript::parse(log);
    let seams = transcript.seams();
    let (early, late) = (seams[seams.len() / 4], seams[seams.len() * 3 / 4]);
    let progress = json!({
        "parentUuid": transcript.rows[early]["parentUuid"], "type": "progress",
        "data": {"type": "hook_progress", "hookEvent": "PostToolUse"},
    });
    transcript.insert(late, vec![progress]);
    transcript.bytes()
}

// Faults that only the recorded error gives away

fn ending_in_error(log: &[u8], message: &str) -> Vec<u8> {
    let mut error = json!({"type": "assistant"});
    claude::extend(&mut error, claude::api_error_fields(&filler::uuid(message), message));
    let mut transcript = Transcript::parse(log);
    transcript.append(vec![user_row(json!("Please go on.")), error]);
    transcript.bytes()
}

pub const REJECTED_SIGNATURE: &str = "c2lnbmVkIGJ5IGFub3RoZXIgcHJvdmlkZXI=";

fn thinking_rejected(log: &[u8]) -> Vec<u8> {
    ending_in_error(
        &with_rows(log, considered_call(REJECTED_SIGNATURE)),
        "messages.5.content.0: Invalid `signature` in `thinking` block",
    )
}

pub const STALE_TOOL: &str = "mcp__retired__lookup";

fn stale_tool_reference(log: &[u8]) -> Vec<u8> {
    let found = json!([{"type": "tool_reference", "tool_name": STALE_TOOL}]);
    let search = exchange("search", "ToolSearch", json!({"query": "lookup"}), found);
    ending_in_error(
        &with_rows(log, search),
        &format!("Tool reference '{STALE_TOOL}' not found in available tools"),
    )
}

fn server_block(log: &[u8]) -> Vec<u8> {
    let id = "srvtoolu_01AdviceFromTheServer0";
    let call = json!({"type": "server_tool_use", "id": id, "name": "advisor", "input": {}});
    let result = json!({"type": "advisor_tool_result", "tool_use_id": id, "content": {
        "type": "advisor_redacted_result", "encrypted_content": "b3V0IG9mIGRhdGU=",
    }});
    let rows = [call, result].map(|block| assistant_row("pwd", block));
    ending_in_error(
        &with_rows(log, rows.into_iter().chain(shell("pwd", json!("/project")))),
        "Advisor tool result content could not be processed",
    )
}

fn synthetic_tail(log: &[u8]) -> Vec<u8> {
    ending_in_error(
        log,
        "diagnostics.previous_message_id: must be the `id` from a prior /v1/messages response",
    )
}

fn unexplained_error(log: &[u8]) -> Vec<u8> {
    ending_in_error(log, "tools.3.custom.input_schema: JSON schema is invalid")
}
