//! Undo after more conversation, copies, and archives.

use std::path::PathBuf;

use crate::client::{peek, take_turn};
use crate::samples::{self, Sample};
use crate::stage::{Baseline, Stage};
use crate::stand_in::Answer;
use crate::support::conversation::{Conversation, Saved, write_dated};

const PROMPT: &str = "What is left to do?";
const SIGNATURE: &str = "dGhvdWdodCBvZiBpbiBhIGxhdGVyIHR1cm4=";
const THOUGHTFUL: Answer = Answer {
    signature: Some(SIGNATURE),
    text: "Only the release notes are left.",
    input_tokens: 80_000,
    ..Answer::PLAIN
};

fn long_session() -> (Sample, Stage, Baseline) {
    let sample = Sample::fixture("long", &samples::long());
    let stage = Stage::new(&sample);
    let baseline = stage.baseline(&sample).unwrap();
    (sample, stage, baseline)
}

fn thoughtful_turn(stage: &Stage, baseline: &mut Baseline) {
    let request = baseline.whole(take_turn(&stage.home, &stage.session, PROMPT, THOUGHTFUL));
    baseline.bindings.issue(SIGNATURE, &request);
}

#[test]
#[ignore = "needs the real client"]
fn new_thinking_is_valid_until_something_before_it_changes() {
    let (_, stage, mut baseline) = long_session();
    thoughtful_turn(&stage, &mut baseline);
    let thinking = baseline.whole(stage.peek()).blocks_of("thinking");
    assert_eq!(thinking.last().unwrap()["signature"], SIGNATURE);

    let edited = stage.session.text().replace(PROMPT, "What else?");
    stage.session.overwrite(edited.as_bytes());
    assert_eq!(baseline.bindings.broken(&stage.peek().accepted()).len(), 1);
}

#[test]
#[ignore = "needs the real client"]
fn undo_after_another_turn_keeps_the_output_and_the_turn() {
    let (_, stage, mut baseline) = long_session();
    let outputs = baseline.request.blocks_of("tool_result");
    stage.apply(&["prune", "--oldest", "30"]);
    assert!(stage.peek().accepted().blocks_of("tool_result") != outputs, "nothing was pruned");
    thoughtful_turn(&stage, &mut baseline);

    stage.apply(&["undo"]);
    let request = baseline.whole(stage.peek());
    assert!(request.blocks_of("tool_result") == outputs, "the outputs are not back");
    let sent = request.text();
    assert!(sent.contains(PROMPT) && sent.contains(THOUGHTFUL.text), "the new turn is gone");
}

#[test]
#[ignore = "needs the real client"]
fn a_copy_resumes_and_the_original_is_untouched() {
    let (sample, stage, baseline) = long_session();
    let report = stage.apply(&["prune", "--oldest", "30", "--copy"]);
    let field = |key: &str| report["sessions"][0][key].as_str().unwrap();
    let copy = Saved { id: field("new_id").into(), path: PathBuf::from(field("new_path")) };
    assert!(field("resume").contains(&format!("claude --resume {}", copy.id)));

    let request = baseline.whole(peek(&stage.home, &copy));
    assert!(request.bytes < baseline.request.bytes);
    stage.assert_log_is(&sample.log, "the original changed");
}

#[test]
#[ignore = "needs the real client"]
fn a_restored_session_resumes_as_it_was() {
    let mut session = samples::varied();
    session.last_used_days_ago(90);
    let sample = Sample::fixture("old", &session);
    let stage = Stage::new(&sample);
    let baseline = stage.baseline(&sample).unwrap();
    let log = &stage.session.path;
    write_dated(log, &sample.log, session.facts().last_used);

    let archive = ["archive", "--older-than", "60d", "--apply"];
    stage.home.vac(&archive).succeeds();
    assert!(!log.exists());
    stage.apply(&["restore"]);

    // The client deletes a log whose mtime is older than its retention period.
    let age = log.metadata().unwrap().modified().unwrap().elapsed();
    assert!(age.unwrap_or_default().as_secs() < 24 * 60 * 60);
    assert!(baseline.whole(stage.peek()).messages() == baseline.request.messages());
}
