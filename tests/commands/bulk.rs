use crate::open_sessions::register;
use crate::support::conversation::Format;
use crate::support::home::Home;
use crate::{ids, session};

#[test]
fn all_skips_open_sessions_and_outlives_a_failure() {
    let home = Home::new();
    let (open, closed) = (session(&home, Format::Claude, 1, 5), session(&home, Format::KiroFlat, 2, 5));
    register(&home, &open.id);
    std::os::unix::fs::symlink("nowhere", open.path.with_file_name("broken.jsonl")).unwrap();
    let run = home.vac(&["prune", "--all", "--apply", "--json"]).exits(1);
    let report = run.json();
    assert_eq!(
        [ids(&report["sessions"]), ids(&report["skipped"]), ids(&report["failed"])],
        [[&closed.id[..]], [&open.id], ["broken"]]
    );
    assert!(run.stderr.contains(&open.id));
}

#[test]
fn filters_narrow_it() {
    let home = Home::new();
    let (old, new, kiro) = (
        session(&home, Format::Claude, 1, 9),
        session(&home, Format::Claude, 2, 1),
        session(&home, Format::KiroFlat, 3, 1),
    );
    let chosen = |filter: &[&str]| {
        home.vac(&[&["prune", "--all", "--json"], filter].concat()).succeeds().json()["sessions"].take()
    };
    assert_eq!(ids(&chosen(&["--older-than", "1w"])), [&old.id]);
    assert_eq!(ids(&chosen(&["--tool", "kiro"])), [&kiro.id]);
    assert!(
        ids(&chosen(&["--larger-than", "1MB"])).is_empty()
            && ids(&chosen(&["--project-dir", "/other"])).is_empty()
    );
    assert!(ids(&chosen(&["--project-dir", "/project"])).contains(&&new.id[..]));
}
