//! Codex's threads: forks, the lock, the database, and logs that are compressed or moved.

use std::fs::{self, File};

use rusqlite::Connection;

use crate::support::codex::Codex;
use crate::support::conversation::{Conversation, Saved};
use crate::support::home::Home;
use crate::support::pictures::Picture;
use crate::{first_reference, ids};

const DATABASE: &str = ".codex/thread_history_1.sqlite";

fn worked() -> Codex {
    let mut conversation = Codex::new(1);
    conversation.work(10, 9000);
    conversation
}

fn with_fork(home: &Home) -> (Saved, Saved) {
    let mut base = worked();
    let mut fork = base.fork(2);
    base.work(2, 9000);
    fork.work(1, 500);
    (base.save(home.path()), fork.save(home.path()))
}

fn run(home: &Home, words: &[&str], session: &Saved) -> crate::support::home::Run {
    home.vac(&[words, &[&session.id, "--apply"]].concat())
}

/// With rows for the session and for another.
fn database(home: &Home, path: &str, session: &Saved) -> Connection {
    let database = Connection::open(home.write(path, "")).unwrap();
    let (id, size) = (&session.id, session.read().len());
    let schema = format!(
        "PRAGMA journal_mode = WAL;
        CREATE TABLE _sqlx_migrations (version); INSERT INTO _sqlx_migrations VALUES (10);
        CREATE TABLE thread_items (thread_id, rollout_ordinal); INSERT INTO thread_items VALUES ('{id}', 1), ('other', 1);
        CREATE TABLE thread_turns (thread_id, rollout_ordinal);
        CREATE TABLE thread_history_projection_state (thread_id, next_rollout_byte_offset, next_rollout_ordinal);
        INSERT INTO thread_history_projection_state VALUES ('{id}', {size}, {});",
        session.text().lines().count()
    );
    database.execute_batch(&schema).unwrap();
    database
}

fn items(database: &Connection) -> i64 {
    database.query_row("SELECT count(*) FROM thread_items", [], |row| row.get(0)).unwrap()
}

#[test]
fn clean_takes_the_images_out_of_old_snapshots_and_keeps_the_one_that_is_sent() {
    let (home, mut conversation, picture) = (Home::new(), Codex::new(1), Picture::noisy(200, 200, 1));
    conversation.prompt_with_images("Look.", std::slice::from_ref(&picture));
    conversation.reply("Seen.");
    (1..=5).for_each(|round| conversation.compact("A picture.", round));
    let session = conversation.save(home.path());
    assert_eq!(session.text().matches(&picture.base64()).count(), 6);
    let receipt = run(&home, &["clean", "--json"], &session).succeeds().json();
    assert_eq!(session.text().matches(&picture.base64()).count(), 2);
    assert_eq!(receipt["sessions"][0]["tokens_before"], receipt["sessions"][0]["tokens_after"]);
    assert_eq!(home.vac(&["list", "--json"]).json()[0]["image_count"], 1);
    home.vac(&["recall", &first_reference(&session), "--out", "recalled"]).succeeds();
    assert_eq!(fs::read(home.path().join("recalled")).unwrap(), picture.bytes);
}

#[test]
fn a_shrink_clears_only_its_own_rows_wherever_the_database_is() {
    for (folder, config, variable) in
        [(".codex", "", ""), ("db", "sqlite_home = '~/db'", ""), ("db", "", "db")]
    {
        let home = Home::new().with_env("CODEX_SQLITE_HOME", variable);
        home.write(".codex/config.toml", config);
        let (session, path) = (worked().save(home.path()), format!("{folder}/thread_history_1.sqlite"));
        drop(database(&home, &path, &session));
        let before = home.snapshot("");
        home.vac(&["prune", &session.id]).succeeds();
        assert!(home.snapshot("") == before);
        run(&home, &["prune"], &session).succeeds();
        assert_eq!(items(&Connection::open(home.path().join(path)).unwrap()), 1);
    }
}

#[test]
fn what_is_unknown_is_read_but_never_written() {
    let novelties = [
        (DATABASE, "INSERT INTO _sqlx_migrations VALUES (11)"),
        (DATABASE, "CREATE TABLE thread_offsets (thread_id)"),
        (DATABASE, "DROP TABLE thread_turns"),
        (".codex/thread_history_2.sqlite", ""),
        ("", ""),
    ];
    for (path, change) in novelties {
        let home = Home::new();
        let session = worked().save(home.path());
        if path.is_empty() {
            session.overwrite(session.text().replace("paginated", "chunked").as_bytes());
            assert_eq!(home.findings(&session.id)[0].code, "unknown-version");
        } else {
            database(&home, path, &session).execute_batch(change).unwrap();
        }
        let before = home.snapshot("");
        assert!(home.vac(&["list", "--json"]).json()[0]["context_tokens"].as_u64() > Some(30_000));
        assert!(run(&home, &["prune"], &session).exits(3).stderr.contains("this vac does not know"));
        assert!(home.snapshot(".codex").iter().all(|(path, bytes)| before[path] == *bytes));
    }
}

#[test]
fn the_writer_lock_keeps_vac_out_and_is_left_as_it_was() {
    let home = Home::new();
    let session = worked().save(home.path());
    let path = home.write(format!(".codex/thread-writer-locks/{}.lock", session.id), "");
    let lock = File::open(&path).unwrap();
    lock.lock().unwrap();
    run(&home, &["prune", "--force"], &session).exits(2);
    run(&home, &["prune", "--copy"], &session).succeeds();
    lock.unlock().unwrap();
    run(&home, &["prune"], &session).succeeds();
    assert!(!path.exists());
}

#[test]
fn a_base_only_grows_and_says_why() {
    let home = Home::new();
    let (base, fork) = with_fork(&home);
    let (before, database) = (base.read(), database(&home, DATABASE, &base));
    let cleaned = run(&home, &["clean", "--unsent"], &base).succeeds().stdout;
    assert!(cleaned.contains("Nothing to do") && cleaned.contains(&fork.id));
    for words in [&["prune"][..], &["prune"], &["compact", "--in-place"]] {
        let was = base.read();
        run(&home, words, &base).succeeds();
        assert!(base.read().starts_with(&was) && base.read().len() > was.len());
    }
    home.vac(&["recall", &first_reference(&base)]).succeeds();
    (0..3).for_each(|_| _ = run(&home, &["undo"], &base).succeeds());
    assert!(base.read() == before && items(&database) == 2);
}

#[test]
fn a_fork_is_judged_with_its_history_and_edited_without_its_base() {
    let home = Home::new();
    let (base, fork) = with_fork(&home);
    let before = [base.read(), fork.read()];
    assert_eq!(home.vac(&["analyze", &fork.id, "--json"]).json()["by_tool"][0]["calls"], 11);
    let receipt = run(&home, &["prune", "--json"], &fork).succeeds().json()["sessions"][0].take();
    assert!(receipt["tokens_after"].as_f64().unwrap() < 0.72 * receipt["tokens_before"].as_f64().unwrap());
    assert_eq!(
        home.vac(&["analyze", &fork.id, "--json"]).json()["title"],
        "Run step 1 and say what it reports."
    );
    assert!(home.vac(&["recall", &first_reference(&fork)]).succeeds().stdout.contains("log of step"));
    run(&home, &["undo"], &fork).succeeds();
    assert!([base.read(), fork.read()] == before);

    base.overwrite(&before[0][..1000]);
    assert_eq!(home.findings(&fork.id)[0].code, "missing-base");
    run(&home, &["compact", "--in-place"], &fork).exits(3);
}

#[test]
fn an_undo_never_moves_what_a_later_fork_points_at() {
    let (home, conversation) = (Home::new(), worked());
    let base = conversation.save(home.path());
    let size = base.read().len().to_string();
    run(&home, &["prune"], &base).succeeds();
    let fork = conversation.fork(2).save(home.path());
    fork.overwrite(fork.text().replace(&size, &base.read().len().to_string()).as_bytes());
    assert!(run(&home, &["undo"], &base).exits(3).stderr.contains(&fork.id));
}

#[test]
fn a_base_leaves_only_with_its_forks_and_comes_back_with_them() {
    let home = Home::new();
    let (base, fork) = with_fork(&home);
    let before = home.snapshot(".codex");
    assert!(run(&home, &["archive"], &base).exits(3).stderr.contains(&fork.id));
    let large = home.vac(&["archive", "--larger-than", "50kB", "--apply", "--json"]).succeeds().json();
    assert_eq!((ids(&large["sessions"]), ids(&large["skipped"])), (vec![], vec![&base.id[..]]));

    run(&home, &["archive"], &fork).succeeds();
    run(&home, &["prune"], &base).succeeds();
    assert!(base.read().starts_with(&before[base.path.strip_prefix(home.path()).unwrap()]));
    run(&home, &["archive"], &base).succeeds();
    run(&home, &["restore"], &fork).succeeds();
    assert!(base.path.exists() && home.findings(&fork.id).is_empty());
}

#[test]
fn an_archived_fork_outlives_its_base_and_a_move_of_its_archive() {
    let home = Home::new();
    let (base, fork) = with_fork(&home);
    run(&home, &["archive", "--out", "fork.tar.gz"], &fork).succeeds();
    fs::rename(home.path().join("fork.tar.gz"), home.path().join("moved.tar.gz")).unwrap();
    assert!(run(&home, &["clean", "--unsent"], &base).succeeds().stdout.contains(&fork.id));
    fs::remove_file(&base.path).unwrap();
    run(&home, &["restore", "--from", "moved.tar.gz"], &fork).succeeds();
    assert_eq!(home.vac(&["analyze", &fork.id, "--json"]).json()["by_tool"][0]["calls"], 11);
}

#[test]
fn the_hint_for_a_base_takes_forks_of_forks_too() {
    let (home, base) = (Home::new(), worked());
    let fork = base.fork(2);
    let [base, ..] = [&base, &fork, &fork.fork(3)].map(|thread| thread.save(home.path()));
    home.shell(run(&home, &["archive"], &base).stderr.split_once("together: ").unwrap().1).succeeds();
    assert!(home.snapshot(".codex").is_empty());
}

#[test]
fn a_fork_is_not_restored_onto_a_base_that_has_changed() {
    let home = Home::new();
    let (base, fork) = with_fork(&home);
    run(&home, &["archive"], &fork).succeeds();
    base.overwrite(base.text().replacen("Run step", "Ran step", 1).as_bytes());
    assert!(run(&home, &["restore"], &fork).exits(3).stderr.contains(&base.id) && !fork.path.exists());
}

#[test]
fn a_log_that_codex_has_compressed_and_archived_keeps_its_journal() {
    let home = Home::new();
    let session = worked().save(home.path());
    let original = session.read();
    run(&home, &["prune"], &session).succeeds();
    let name = format!(".codex/archived_sessions/{}.zst", session.path.file_name().unwrap().display());
    let moved = Saved {
        path: home.write(name, zstd::encode_all(&session.read()[..], 3).unwrap()),
        ..session.clone()
    };
    crate::support::conversation::write_dated(
        &moved.path,
        &moved.read(),
        session.path.metadata().unwrap().modified().unwrap(),
    );
    fs::remove_file(&session.path).unwrap();
    let preview = home.vac(&["undo", &moved.id, "--json"]).succeeds().json();
    run(&home, &["undo"], &moved).succeeds();
    assert_eq!(preview["sessions"][0]["bytes_after"], moved.read().len());
    assert!(zstd::decode_all(&moved.read()[..]).unwrap() == original);
    home.vac(&["gc", "--backups-older-than", "0s", "--apply"]).succeeds();
    assert_eq!(home.snapshot(".codex").len(), 1);
}

#[test]
fn a_reverted_thread_has_one_row_under_the_name_that_it_was_given() {
    let (home, first) = (Home::new(), worked());
    let mut second = first.reverted();
    second.work(1, 100);
    let (_, session) = (first.save(home.path()), second.save(home.path()));
    home.write(
        ".codex/session_index.jsonl",
        format!("{{\"id\":\"{}\",\"thread_name\":\"Named\"}}\n", session.id),
    );
    let listed = home.vac(&["list", "--json"]).json();
    assert_eq!((ids(&listed), &listed[0]["title"]), (vec![&session.id[..]], &"Named".into()));
    assert_eq!(listed[0]["path"], session.path.to_str().unwrap());
}

#[test]
fn a_scheduled_run_passes_over_a_base_whose_fork_is_in_use() {
    let (home, mut base) = (Home::new(), worked());
    base.last_used_days_ago(40);
    let (saved, _) = (base.save(home.path()), base.fork(2).save(home.path()));
    home.vac(&["schedule", "--run", "--older-than", "30d", "--apply"]).succeeds();
    assert!(saved.path.exists());
}
