//! `setup`: what goes into an agent's folder, and that it all comes out again.

use serde_json::Value;

use crate::support::home::Home;

const SETTINGS: &str = ".claude/settings.json";

fn setup(home: &Home, agent: &str, flags: &[&str]) -> usize {
    let report = home.vac(&[&["setup", agent, "--json"], flags].concat()).succeeds().json();
    report["files"].as_array().unwrap().len()
}

#[test]
fn removal_gives_back_the_same_bytes() {
    let other = r#"{"hooks": [{"type": "command", "command": "true"}]}"#;
    for settings in [
        "{}".into(),
        "\u{feff}{\r\n\t\"model\": \"x\"\r\n}\r\n".into(),
        r#"{"hooks": { }}"#.into(),
        r#"{"hooks": {"Stop": []}, "z": 1.50}"#.into(),
        format!("{{\"hooks\": {{\"Stop\": [\n  {other}\n]}}}}"),
    ] {
        let home = Home::new();
        let path = home.write(SETTINGS, &settings);
        let before = home.snapshot(".claude");
        assert!(setup(&home, "claude", &[]) == 6 && home.snapshot(".claude") == before);
        setup(&home, "claude", &["--apply"]);
        let text = std::fs::read_to_string(path).unwrap();
        let installed: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap();
        assert!(installed["hooks"]["Stop"].to_string().contains("hook claude stop"));
        assert_eq!(setup(&home, "claude", &["--apply"]), 0, "{settings}");
        setup(&home, "claude", &["--remove", "--apply"]);
        assert!(
            home.snapshot(".claude") == before && !home.path().join(".claude/skills").exists(),
            "{settings}"
        );
    }
}

#[test]
fn what_the_user_added_since_stays() {
    let home = Home::new();
    setup(&home, "claude", &["--apply"]);
    let read =
        || serde_json::from_slice::<Value>(&std::fs::read(home.path().join(SETTINGS)).unwrap()).unwrap();
    let mut settings = read();
    settings["hooks"]["PreCompact"] = Value::Array(Vec::new());
    home.write(SETTINGS, format!("{settings:#}"));
    assert_eq!(setup(&home, "claude", &["--apply"]), 0);
    let skill = home.write(".claude/skills/vac-context/SKILL.md", "mine now");
    setup(&home, "claude", &["--remove", "--apply"]);
    assert!(read() == serde_json::json!({ "hooks": { "PreCompact": [] } }) && skill.exists());
}

#[test]
fn someone_elses_file_or_broken_settings_stop_it() {
    for (path, content) in
        [(".claude/skills/vac/SKILL.md", "mine"), (SETTINGS, "{oops"), (SETTINGS, r#"{"hooks": 1}"#)]
    {
        let home = Home::new();
        home.write(path, content);
        let before = home.snapshot("");
        assert!(home.vac(&["setup", "claude", "--apply"]).exits(1).stderr.contains(path));
        assert!(home.snapshot("") == before);
    }
}

#[test]
fn each_of_kiros_agents_gets_the_hook() {
    let home = Home::new();
    home.write(".kiro/agents/review.json", r#"{"name": "review"}"#);
    let before = home.snapshot(".kiro");
    assert_eq!(setup(&home, "kiro", &["--apply"]), 2);
    for agent in home.snapshot(".kiro").values() {
        let agent: Value = serde_json::from_slice(agent).unwrap();
        assert!(agent["hooks"]["stop"][0]["command"].as_str().unwrap().ends_with(" hook kiro stop"));
    }
    assert_eq!(setup(&home, "kiro", &["--apply"]), 0);
    setup(&home, "kiro", &["--remove", "--apply"]);
    assert!(home.snapshot(".kiro") == before);
}

#[test]
fn an_edited_hook_is_neither_doubled_nor_left_in_silence() {
    let home = Home::new();
    setup(&home, "claude", &["--apply"]);
    let settings = std::fs::read_to_string(home.path().join(SETTINGS)).unwrap();
    home.write(SETTINGS, settings.replace(r#""timeout":10"#, r#""timeout":30"#));
    assert_eq!(setup(&home, "claude", &["--apply"]), 0);
    assert!(home.vac(&["setup", "claude", "--remove", "--apply"]).stdout.contains("has been edited"));
}
