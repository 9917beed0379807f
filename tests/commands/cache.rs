//! The cache of the whole-store reports never shows what a fresh read would not.

use std::fs;
use std::time::Duration;

use serde_json::Value;

use crate::session;
use crate::support::codex::Codex;
use crate::support::conversation::{Conversation, Format, write_dated};
use crate::support::home::{Home, Run, VAC};

const REPORTS: [&str; 3] = ["list", "doctor", "measure"];

fn report(home: &Home, name: &str, variables: &[(&str, &str)]) -> Value {
    let output = home.command(VAC).args([name, "--json"]).envs(variables.iter().copied()).output().unwrap();
    Run::new(name.into(), &output).json()
}

/// Fills the cache, makes the change, and says whether any report is different for it.
#[track_caller]
fn shows(home: &Home, variables: &[(&str, &str)], change: impl FnOnce()) -> bool {
    // A file that has only just changed is not cached.
    std::thread::sleep(Duration::from_millis(150));
    let before = REPORTS.map(|name| report(home, name, &[]));
    assert!(home.snapshot(".local/share/vac/cache").len() >= REPORTS.len());
    change();
    let after = REPORTS.map(|name| report(home, name, variables));
    assert_eq!(
        after,
        REPORTS.map(|name| report(home, name, &[variables, &[("VAC_STORES_CACHE", "false")]].concat()))
    );
    after != before
}

#[test]
fn a_rewrite_of_the_same_size_and_time_is_seen() {
    for format in Format::ALL {
        let home = Home::new();
        let saved = session(&home, format, 1, 1);
        assert!(shows(&home, &[], || {
            for (path, bytes) in home.snapshot(format!(".{}", format.tool())) {
                let (path, text) = (home.path().join(path), String::from_utf8(bytes).unwrap());
                write_dated(
                    &path,
                    text.replace("/project", "/another").as_bytes(),
                    path.metadata().unwrap().modified().unwrap(),
                );
            }
        }));
        assert!(shows(&home, &[("VAC_LIMITS_CONTEXT_WINDOW", "10k")], || {}));
        assert!(shows(&home, &[], || fs::remove_file(&saved.path).unwrap()));
    }
}

#[test]
fn what_lies_outside_the_log_is_seen() {
    let home = Home::new();
    let (claude, kiro) = (session(&home, Format::Claude, 1, 1), session(&home, Format::KiroFlat, 1, 1));
    claude.overwrite(&[&claude.read()[..], b"{\"torn\":"].concat());
    let mut base = Codex::new(1);
    base.work(2, 100);
    let (base, _) = (base.save(home.path()), base.fork(2).save(home.path()));
    let name = format!("{{\"id\":\"{}\",\"thread_name\":\"Named\"}}\n", base.id);

    assert!(shows(&home, &[], || crate::open_sessions::register(&home, &claude.id)));
    assert!(shows(&home, &[], || fs::write(kiro.path.with_extension("lock"), "{").unwrap()));
    assert!(shows(&home, &[], || fs::remove_file(kiro.path.with_extension("json")).unwrap()));
    assert!(shows(&home, &[], || _ = home.write(".codex/session_index.jsonl", name)));
    assert!(shows(&home, &[], || _ = home.write(".codex/session_index.jsonl", "")));
    let bytes = base.read();
    assert!(shows(&home, &[], || fs::remove_file(&base.path).unwrap()));
    assert!(shows(&home, &[], || fs::write(&base.path, bytes).unwrap()));
}

#[test]
fn it_is_used_and_may_be_damaged_or_deleted() {
    let home = Home::new();
    session(&home, Format::Claude, 1, 1);
    let caches = || {
        home.snapshot(".local/share/vac/cache")
            .into_iter()
            .map(|(path, bytes)| (home.path().join(path), bytes))
    };
    let written = || Vec::from_iter(caches().map(|(path, _)| path.metadata().unwrap().modified().unwrap()));
    let mut first = Vec::new();
    assert!(!shows(&home, &[], || first = written()) && written() == first);
    let damage = |(path, bytes): (_, Vec<u8>)| {
        fs::write(path, bytes.iter().map(|&byte| if byte == b'R' { b'r' } else { byte }).collect::<Vec<_>>())
            .unwrap()
    };
    assert!(!shows(&home, &[], || caches().for_each(damage)));
    assert!(!shows(&home, &[], || fs::remove_dir_all(home.data().join("cache")).unwrap()));
}
