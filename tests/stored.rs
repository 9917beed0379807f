//! What an earlier vac stored opens whole. The files in `stored/` are never written again: a new
//! format version gets new ones beside them.

mod support;

use std::fs;
use std::path::{Path, PathBuf};

use support::conversation::write_dated;
use support::home::Home;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(name)
}

fn assert_recalls_and_undoes(home: &Home, log: &Path) {
    let pruned = fs::read_to_string(log).unwrap();
    let reference = &pruned.split("vac recall ").nth(1).unwrap()[..12];
    assert!(home.vac(&["recall", reference]).succeeds().stdout.starts_with("log of step"));
    home.vac(&["undo", log.to_str().unwrap(), "--apply"]).succeeds();
    assert!(fs::read(log).unwrap() == fs::read(stored("v1/original.jsonl")).unwrap());
}

#[test]
fn a_version_1_journal_opens() {
    let home = Home::new();
    let log = home.write(".claude/projects/-project/stored.jsonl", "");
    write_dated(&log, &fs::read(stored("v1/pruned.jsonl")).unwrap(), std::time::UNIX_EPOCH);
    // The key is part of the format, so it is not taken from the code.
    let key = &blake3::hash(log.to_str().unwrap().as_bytes()).to_hex()[..20];
    home.write(
        format!(".local/share/vac/journal/{key}/000001-00000000.op"),
        fs::read(stored("v1/prune.op")).unwrap(),
    );
    assert_recalls_and_undoes(&home, &log);
}

#[test]
fn a_version_1_archive_opens() {
    let home = Home::new();
    home.write(".local/share/vac/archives/old.tar.gz", fs::read(stored("v1/archive.tar.gz")).unwrap());
    let restored = home.vac(&["restore", "--all", "--apply", "--json"]).succeeds().json();
    let sessions = restored["sessions"].as_array().unwrap();
    assert_eq!(sessions.len(), 6);
    assert_eq!(home.vac(&["doctor", "--json"]).succeeds().stdout.trim(), "[]");
    let claude = sessions.iter().find(|session| session["tool"] == "claude").unwrap();
    assert_recalls_and_undoes(&home, claude["path"].as_str().unwrap().as_ref());
}
