//! `prune --by jev`, against stand-ins on loopback.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::{Value, json};

use crate::ranking::{messages, piped};
use crate::session;
use crate::support::conversation::Format;
use crate::support::home::{Home, Run};
use crate::support::jev::{KEY, Mock, answers};

fn first_call_matters(request: &Value) -> (u16, Value) {
    answers(request, |id| json!(if id.ends_with("_t1") { 0.9 } else { 0.1 }))
}

fn prune(home: &Home, flags: &[&str]) -> Run {
    piped(home, &[&["prune", "--stdin", "--by", "jev"], flags].concat(), messages().to_string().as_bytes())
        .succeeds()
}

fn actions(run: &Run) -> Vec<String> {
    run.json()["decisions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|decision| decision["action"].as_str().unwrap().into())
        .collect()
}

#[test]
fn its_scores_decide_what_the_budget_keeps() {
    let mock = Mock::start(|_, request| first_call_matters(request));
    let run = prune(&mock.home(), &["--free", "30"]);
    assert_eq!((&actions(&run)[..2], run.stderr.as_str()), (&["keep", "shorten"].map(String::from)[..], ""));
}

#[test]
fn a_key_is_not_consent_and_nothing_secret_leaves() {
    let mock = Mock::start(|_, request| first_call_matters(request));
    let home = mock.home();
    piped(&home, &["prune", "--stdin"], messages().to_string().as_bytes()).succeeds();
    let shown = prune(&home, &["--show-request"]);
    assert_eq!(mock.count(), 0);
    prune(&home, &[]);
    assert_eq!(shown.json(), json!(*mock.requests.lock().unwrap()));
    let output = messages()[2]["content"][0]["content"].as_str().unwrap()[..30].to_owned();
    assert!(
        shown.stdout.contains("make step-0")
            && ["hunter2", KEY, &output].iter().all(|secret| !shown.stdout.contains(secret))
    );
}

#[test]
fn thresholds_keep_truncate_or_drop() {
    let mock = Mock::start(|_, request| {
        answers(request, |id| json!(if ["result_t1", "call_t2"].contains(&id) { 0.8 } else { 0.2 }))
    });
    let home = mock.home();
    let run = prune(&home, &["--keep-threshold", "0.5", "--preserve-recent", "8", "--head-chars", "50"]);
    assert_eq!(actions(&run), ["keep", "shorten", "drop", "drop", "keep", "keep", "keep", "keep"]);
    assert!(
        run.json()["messages"][4]["content"][0]["content"].as_str().unwrap().chars().position(|c| c == '…')
            == Some(50)
            && !run.json()["messages"].to_string().contains("\"c2\"")
    );

    for format in Format::ALL {
        let saved = session(&home, format, 1, 1);
        let path = saved.path.to_str().unwrap();
        home.vac(&["prune", path, "--by", "jev", "--keep-threshold", "0.5", "--apply"]).succeeds();
        assert!(saved.text().contains("(make step-") && home.findings(path).is_empty(), "{format:?}");
    }
}

#[test]
fn overload_is_retried_and_a_request_that_is_too_large_is_split() {
    let mock = Mock::start(|number, request| match number {
        0 => (429, json!({})),
        1 => (529, json!({})),
        _ if request["questions"].as_object().unwrap().len() > 2 => {
            (400, json!({ "detail": { "error_type": "max_tokens_exceeded" } }))
        }
        _ => first_call_matters(request),
    });
    let run = prune(&mock.home(), &[]);
    assert_eq!((actions(&run)[0].as_str(), run.stderr.as_str(), mock.count()), ("keep", "", 7));
}

#[test]
fn requests_keep_to_their_limits() {
    let mock = Mock::start(|_, request| {
        std::thread::sleep(Duration::from_millis(30));
        first_call_matters(request)
    });
    prune(&mock.home().with_env("VAC_JEV_MAX_QUESTIONS", "1").with_env("VAC_JEV_CONCURRENCY", "2"), &[]);
    assert!(mock.count() == 5 && mock.most_at_once.load(SeqCst) <= 2);
    assert!(
        prune(&mock.home(), &["--show-request", "--max-request-tokens", "700"])
            .json()
            .as_array()
            .unwrap()
            .len()
            > 1
    );
    assert!(prune(&mock.home(), &["--max-state-tokens", "5"]).stderr.contains("not even one call fits"));
}

#[test]
fn any_failure_is_named_and_the_local_ranker_stands_in() {
    type Respond = fn(&Value) -> (u16, Value);
    let failures: [(Respond, &str, usize); 6] = [
        (|_| (401, json!({ "error": { "message": format!("bad key {KEY}") } })), "401", 1),
        (|_| (529, json!("overloaded")), "529", 3),
        (|_| (302, json!({})), "302", 1),
        (|request| answers(request, |_| json!(1.5)), "no valid answer", 1),
        (|_| (200, json!({ "answers": {} })), "no valid answer", 1),
        (|request| (std::thread::sleep(Duration::from_secs(2)), first_call_matters(request)).1, "timeout", 1),
    ];
    let local =
        piped(&Home::new(), &["prune", "--stdin"], messages().to_string().as_bytes()).json()["messages"]
            .take();
    for (respond, named, attempts) in failures {
        let mock = Mock::start(move |_, request| respond(request));
        let run = prune(
            &mock.home().with_env("VAC_JEV_TIMEOUT", if named == "timeout" { "200ms" } else { "10s" }),
            &[],
        );
        assert!(
            run.stderr.contains(named) && run.stderr.contains("local") && !format!("{run:?}").contains(KEY),
            "{}",
            run.stderr
        );
        assert!(
            run.json()["messages"] == local && (mock.count() == attempts || named == "timeout"),
            "{named}"
        );
    }
}

#[test]
fn a_missing_key_or_plain_http_stops_it_before_anything_is_sent() {
    let home = Home::new();
    let saved = session(&home, Format::Claude, 1, 1);
    let (before, words) = (home.snapshot(""), ["prune", &saved.id, "--by", "jev", "--apply"]);
    assert!(home.vac(&words).exits(2).stderr.contains("TYPESAFE_API_KEY"));
    let home = home.with_env("VAC_JEV_URL", "http://jev.invalid");
    assert!(home.vac(&words).exits(2).stderr.contains("https") && home.snapshot("") == before);
}

#[test]
#[ignore = "needs VAC_JEVCOMPAT, the path of the jevcompat program"]
fn the_jevcompat_mock_answers_and_its_faults_are_caught() {
    for (fault, falls_back) in [
        (None, false),
        (Some("no-usage"), false),
        (Some("nan"), true),
        (Some("noul-range"), true),
        (Some("first-question-only"), true),
    ] {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let home = Home::new()
            .with_env("TYPESAFE_BASE", format!("http://127.0.0.1:{port}/v1/systemone"))
            .with_env("TYPESAFE_API_KEY", KEY);
        let mut command = home.command(std::env::var("VAC_JEVCOMPAT").unwrap());
        command
            .args(["mock", "--host", "127.0.0.1", "--port", &port.to_string(), "--key", KEY])
            .args(fault.into_iter().flat_map(|fault| ["--fault", fault]));
        let mut server =
            command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap();
        let is_up = |_: &usize| {
            std::net::TcpStream::connect(("127.0.0.1", port))
                .map_err(|_| std::thread::sleep(Duration::from_millis(50)))
                .is_ok()
        };
        (0..200).find(is_up);
        let input = messages().to_string();
        let runs = [&[][..], &["--keep-threshold", "0.5"]].map(|flags| {
            piped(&home, &[&["prune", "--stdin", "--by", "jev"], flags].concat(), input.as_bytes())
        });
        server.kill().and_then(|()| server.wait()).unwrap();
        assert!(
            runs.iter().all(|run| run.code == 0 && run.stderr.contains("local") == falls_back),
            "{fault:?}: {}",
            runs[0].stderr
        );
    }
}
