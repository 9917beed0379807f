//! Times every command, as a table and as JSON, on copies of the homes that are given as arguments.
//! Session commands take the largest session. The cache is off.

#[path = "common/measure.rs"]
mod measure;
#[path = "../tests/support/mod.rs"]
mod support;

use support::home::{Home, VAC};

/// In an order in which each finds something to do.
const LINES: [&str; 18] = [
    "list",
    "doctor",
    "measure",
    "analyze ID",
    "advise ID",
    "repair ID --apply",
    "prune ID",
    "compact ID",
    "clean ID --apply",
    "prune ID --apply",
    "undo ID --apply",
    "compact ID --apply",
    "recall REF",
    "repair --all --apply",
    "gc --backups-older-than 0s --apply",
    "archive --older-than 60d",
    "archive --older-than 60d --apply",
    "restore --all --apply",
];

fn time_all(folder: &str, flag: &str) -> Vec<Result<measure::Cost, String>> {
    let home = Home::copy_of(folder.as_ref()).with_env("VAC_STORES_CACHE", "false");
    let listed = home.vac(&["list", "--json"]).json();
    let largest = listed.as_array().unwrap().iter().find(|row| row["openness"] == "closed").unwrap();
    let (id, path) = (largest["id"].as_str().unwrap(), largest["path"].as_str().unwrap());
    let time = |line: &str| {
        let mut line = format!("{line} {flag}").replace("ID", id);
        if line.contains("REF") {
            home.vac(&["compact", id, "--in-place", "--apply"]).succeeds();
            let log = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
            line = line.replace("REF", &log.rsplit_once("vac recall ").unwrap().1[..12]);
        }
        measure::run(&home, VAC.as_ref(), &Vec::from_iter(line.split_whitespace().map(String::from)), &[0, 4])
    };
    LINES.map(time).into()
}

fn main() {
    let Some((flags, _)) = measure::arguments() else { return };
    for folder in std::env::args().skip(1).filter(|word| !flags.contains(word)) {
        println!("\n{folder}\n\n| Command | Table | Memory | JSON | Memory |\n|---|--:|--:|--:|--:|");
        let [table, json] = ["", "--json"].map(|flag| time_all(&folder, flag));
        for (at, line) in LINES.iter().enumerate() {
            println!("| `{line}` | {} | {} |", measure::cells(&table[at]), measure::cells(&json[at]));
        }
    }
}
