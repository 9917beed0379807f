use crate::first_reference;
use crate::support::conversation::Format;
use crate::support::home::Home;

#[test]
fn a_search_in_one_long_line_shows_what_is_near_each_match() {
    let (home, mut conversation) = (Home::new(), Format::Claude.start(1));
    let (filler, near) = ("é".repeat(20_000), "é".repeat(200));
    conversation.prompt("Fetch it.");
    conversation.call("curl", &format!("{filler}needle, needle{filler}last needle"));
    conversation.reply("Fetched.");
    let session = conversation.save(home.path());
    home.vac(&["prune", &session.id, "--oldest", "100", "--apply"]).succeeds();
    let found = home.vac(&["recall", &first_reference(&session), "--grep", "(last )?needle"]).succeeds();
    assert_eq!(found.stdout, format!("1:…{near}needle, needle{near}…\n1:…{near}last needle\n"));

    home.vac(&["recall", &first_reference(&session), "--grep", "last", "--out", "found"]).succeeds();
    let saved = std::fs::read_to_string(home.path().join("found")).unwrap();
    assert_eq!(saved, format!("1:{filler}needle, needle{filler}last needle"));
}
