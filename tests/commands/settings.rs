use serde_json::json;

use crate::support::conversation::Format;
use crate::support::home::Home;
use crate::{ids, session};

const FILE: &str = ".config/vac/config.toml";

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let home = Home::new();
    let saved = session(&home, Format::Claude, 1, 1);
    home.write(FILE, "\u{feff}# mine\r\n\r\n[prune]\r\nfree = 10");
    let left = |home: &Home, flags: &[&str]| {
        home.vac(&[&["prune", &saved.id, "--json"], flags].concat()).json()["sessions"][0]["tokens_after"]
            .as_u64()
    };
    let [ten, twenty, forty] = ["10", "20", "40"].map(|share| left(&home, &["--free", share]));
    assert!(ten > twenty && twenty > forty);
    assert_eq!(left(&home, &[]), ten);
    let home = home.with_env("VAC_PRUNE_FREE", "20");
    assert_eq!((left(&home, &[]), left(&home, &["--free", "40"])), (twenty, forty));
    let settings = home.vac(&["config", "--json"]).json();
    let entry =
        settings["settings"].as_array().unwrap().iter().find(|entry| entry["key"] == "prune.free").unwrap();
    assert_eq!((&entry["value"], &entry["source"]), (&json!("20"), &json!("VAC_PRUNE_FREE")));
}

#[test]
fn a_wrong_key_or_value_is_named() {
    for (content, named) in [
        ("[limits]\nimagez = 3", "limits.imagez"),
        ("limits.images = \"many\"", "limits.images"),
        ("[limits", "line 1"),
    ] {
        let home = Home::new();
        home.write(FILE, content);
        assert!(home.vac(&["list"]).exits(2).stderr.contains(named));
    }
}

#[test]
fn set_keeps_the_rest_of_the_file_and_extra_stores_are_searched() {
    let (home, other) = (Home::new(), Home::new());
    let saved = session(&other, Format::Claude, 1, 1);
    let file = home.write(FILE, "# mine\n[clean]\nkeep = 5\n");
    home.vac(&["config", "set", "stores.extra", other.path().join(".claude").to_str().unwrap()]).succeeds();
    assert!(std::fs::read_to_string(file).unwrap().starts_with("# mine\n[clean]\nkeep = 5\n"));
    assert_eq!(ids(&home.vac(&["list", "--json"]).json()), [&saved.id]);
    home.vac(&["config", "unset", "stores.extra"]).succeeds();
    assert_eq!(home.vac(&["list", "--json"]).json(), json!([]));
}

#[test]
fn the_manual_lists_every_setting() {
    for entry in Home::new().vac(&["config", "--json"]).json()["settings"].as_array().unwrap() {
        assert!(
            include_str!("../../docs/settings.md").contains(&format!("`{}`", entry["key"].as_str().unwrap())),
            "{entry}"
        );
    }
}
