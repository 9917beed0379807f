use std::fs;
use std::path::PathBuf;

use crate::support::conversation::{Format, Saved};
use crate::support::home::Home;
use crate::{first_reference, session};

fn backup(session: &Saved, suffix: &str) -> PathBuf {
    format!("{}.{suffix}", session.path.display()).into()
}

fn gc(home: &Home) {
    home.vac(&["gc", "--backups-older-than", "0s", "--apply"]).succeeds();
}

#[test]
fn backups_expire_and_undo_outlives_them() {
    let home = Home::new();
    let saved = session(&home, Format::Claude, 1, 1);
    let original = saved.read();
    (0..2).for_each(|_| _ = home.vac(&["prune", &saved.id, "--free", "10", "--apply"]).succeeds());
    home.vac(&["gc", "--apply"]).succeeds();
    home.vac(&["gc", "--backups-older-than", "0s"]).succeeds();
    assert!(backup(&saved, "bak").exists() && !backup(&saved, "bak.1").exists());
    gc(&home);
    assert!(!backup(&saved, "bak").exists());
    (0..2).for_each(|_| _ = home.vac(&["undo", &saved.id, "--no-backup", "--apply"]).succeeds());
    assert!(saved.read() == original && !backup(&saved, "bak").exists());
}

#[test]
fn a_backup_that_is_not_ours_is_never_touched() {
    let home = Home::new();
    let saved = session(&home, Format::Claude, 1, 1);
    fs::write(backup(&saved, "bak"), "theirs").unwrap();
    home.vac(&["prune", &saved.id, "--apply"]).succeeds();
    fs::write(backup(&saved, "bak.1"), "theirs too, since").unwrap();
    gc(&home);
    assert_eq!(
        ["bak", "bak.1"].map(|suffix| fs::read_to_string(backup(&saved, suffix)).unwrap()),
        ["theirs", "theirs too, since"]
    );
}

#[test]
fn a_backup_that_is_the_only_copy_stays() {
    let home = Home::new();
    let (swept, rewritten) = (session(&home, Format::Claude, 1, 1), session(&home, Format::Claude, 2, 1));
    home.vac(&["prune", "--all", "--apply"]).succeeds();
    fs::remove_file(&swept.path).unwrap();
    rewritten.overwrite(rewritten.text().replace("Step", "Leap").as_bytes());
    gc(&home);
    assert!(backup(&swept, "bak").exists() && backup(&rewritten, "bak").exists());
    assert!(home.vac(&["undo", &rewritten.id, "--apply"]).exits(3).stderr.contains(".bak"));
}

#[test]
fn recall_data_stays_while_a_fork_or_an_archive_cites_it() {
    let home = Home::new();
    let saved = session(&home, Format::Claude, 1, 1);
    home.vac(&["prune", &saved.id, "--no-backup", "--apply"]).succeeds();
    let (reference, fork) = (first_reference(&saved), saved.path.with_file_name("fork.jsonl"));
    fs::rename(&saved.path, &fork).unwrap();
    gc(&home);
    home.vac(&["recall", &reference]).succeeds();

    let archive =
        home.vac(&["archive", "fork", "--apply", "--json"]).json()["archive"].as_str().unwrap().to_owned();
    gc(&home);
    home.vac(&["recall", &reference]).succeeds();
    let other = Home::new();
    other.vac(&["restore", "fork", "--from", &archive, "--apply"]).succeeds();
    other.vac(&["recall", &reference]).succeeds();

    fs::remove_file(archive).unwrap();
    gc(&home);
    assert!(home.vac(&["recall", &reference]).exits(1).stderr.contains("expired"));
    assert!(home.snapshot(".local/share/vac/journal").is_empty());
}

#[test]
fn recall_data_stays_while_a_subagents_transcript_cites_it() {
    let home = Home::new();
    let (gone, parent) = (session(&home, Format::Claude, 1, 1), session(&home, Format::Claude, 2, 1));
    home.vac(&["prune", &gone.id, "--no-backup", "--apply"]).succeeds();
    let reference = first_reference(&gone);
    fs::rename(&gone.path, home.write(parent.path.with_extension("").join("subagents/agent-1.jsonl"), ""))
        .unwrap();
    gc(&home);
    home.vac(&["recall", &reference]).succeeds();
}

#[test]
fn undo_data_expires_on_request() {
    let home = Home::new();
    let saved = session(&home, Format::KiroFlat, 1, 1);
    home.vac(&["prune", &saved.id, "--apply"]).succeeds();
    home.vac(&["gc", "--undo-older-than", "0s", "--apply"]).succeeds();
    assert!(home.vac(&["recall", &first_reference(&saved)]).exits(1).stderr.contains("expired"));
    assert!(!backup(&saved, "bak").exists());
}
