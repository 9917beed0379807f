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
