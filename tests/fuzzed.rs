//! What the fuzzer has found.

mod support;

use support::conversation::Format;
use support::home::Home;

/// No command panics, or fails for any other reason than a refusal.
#[track_caller]
fn assert_copes(format: Format, damage: impl Fn(String) -> String) {
    let (home, mut conversation) = (Home::new(), format.start(1));
    conversation.work(6, 3000);
    conversation.prompt("And then?");
    let session = conversation.save(home.path());
    let damaged = damage(session.text());
    assert_ne!(damaged, session.text());
    session.overwrite(damaged.as_bytes());
    for command in ["analyze", "doctor", "clean", "prune", "compact", "repair"] {
        let run = home.vac(&[command, &session.id]);
        assert!([0, 3, 4].contains(&run.code), "{run:?}");
    }
}

fn with_every(key: &str, value: &str) -> impl Fn(String) -> String {
    let member = regex_lite::Regex::new(&format!(r#""{key}":[0-9.e-]+"#)).unwrap();
    move |log| member.replace_all(&log, format!(r#""{key}":{value}"#)).into()
}

#[test]
fn a_token_count_beyond_all_measure() {
    assert_copes(Format::Codex, with_every("total_tokens", "18446744073709551615"));
}

#[test]
fn an_infinite_share_of_the_window() {
    assert_copes(Format::KiroDirectory, with_every("usagePercentage", "1e400"));
}

#[test]
fn an_archived_file_larger_than_any_disk() {
    let log = "sessions/--p--/a.jsonl";
    let file = serde_json::json!({ "name": "a", "path": log, "mode": 384, "size": u64::MAX, "blake3": "" });
    let entry = serde_json::json!({
        "tool": "pi", "layout": "pi", "id": "a", "context_tokens": 0, "root": "/", "log": log,
        "files": [file], "folders": [], "journal_key": "k", "journal": [], "cites": [],
    });
    let manifest =
        serde_json::json!({ "vac_archive": 1, "created": "2027-01-01T00:00:00Z", "sessions": [entry] });
    let home = Home::new();
    let archive = home.tarball(&[("manifest.json", manifest.to_string().as_bytes())]);
    let run = home.vac(&["restore", "--all", "--from", &archive, "--apply"]).exits(1);
    assert!(run.stderr.contains("limit of 1 PiB"), "{run:?}");
}
