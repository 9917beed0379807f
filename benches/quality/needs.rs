//! What the next calls need from the past. It shares no code with the ranker.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::cuts::{Cut, Event};

const MIN_LINE_CHARS: usize = 20;

static NOISE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?ms)^ *\d+(?:→|\t)|<system-reminder>.*?</system-reminder>").unwrap());
static FILE_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\w-]+\.[A-Za-z][A-Za-z0-9]{0,4}\b").unwrap());

fn is_identifier(word: &str) -> bool {
    if word.bytes().all(|byte| byte.is_ascii_digit()) {
        return (4..=20).contains(&word.len());
    }
    let neighbours = || word.chars().zip(word.chars().skip(1));
    let has_step = neighbours().any(|(a, b)| {
        (a.is_lowercase() && b.is_uppercase()) || (a != '_' && b != '_' && a.is_numeric() != b.is_numeric())
    });
    (6..=80).contains(&word.len()) && (word.trim_matches('_').contains('_') || has_step)
}

pub fn identifiers(text: &str) -> HashSet<String> {
    let text = NOISE.replace_all(text, "");
    let words =
        text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| is_identifier(word));
    words.chain(FILE_NAME.find_iter(&text).map(|name| name.as_str())).map(String::from).collect()
}

/// Texts without their line numbers and indentation, ready to be searched.
pub struct Kept(String);

impl Kept {
    pub fn of(texts: &[String]) -> Self {
        let mut kept = Self(String::new());
        texts.iter().for_each(|text| kept.add(text));
        kept
    }

    fn add(&mut self, text: &str) {
        for line in text.lines().map(str::trim) {
            let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
            let line =
                rest.strip_prefix(['→', '\t']).unwrap_or(if rest.is_empty() { "" } else { line }).trim();
            self.0.extend([line, "\n"].into_iter().filter(|_| !line.is_empty()));
        }
    }

    pub fn holds(&self, text: &str) -> bool {
        self.0.contains(text)
    }
}

/// Identifiers, edit lines and whole old texts that are used next, stand in prunable traffic and
/// nowhere free, and do not arrive again before they are used.
pub struct Needs(pub [HashSet<String>; 3]);

impl Needs {
    pub fn of(cut: &Cut) -> Self {
        let past = Kept::of(&cut.prunable.iter().map(|field| field.text.clone()).collect::<Vec<_>>());
        let (mut known, mut needs) = (Kept::of(&cut.free), <[HashSet<String>; 3]>::default());
        for event in &cut.future {
            let mut need = |measure: usize, text: &str| {
                if past.holds(text) && !known.holds(text) {
                    needs[measure].insert(text.into());
                }
            };
            match event {
                Event::Arrived(text) => known.add(text),
                Event::Used(text) => {
                    identifiers(text).iter().for_each(|word| need(0, word));
                    known.add(text);
                }
                Event::Edited(old) => {
                    old.lines()
                        .map(str::trim)
                        .filter(|line| line.chars().count() >= MIN_LINE_CHARS)
                        .for_each(|line| need(1, line));
                    need(2, Kept::of(std::slice::from_ref(old)).0.trim());
                }
            }
        }
        Self(needs)
    }

    /// The share of each kind that is gone, where any is needed.
    pub fn lost(&self, kept: &Kept) -> [Option<f64>; 3] {
        self.0.each_ref().map(|needed| {
            (!needed.is_empty())
                .then(|| needed.iter().filter(|text| !kept.holds(text)).count() as f64 / needed.len() as f64)
        })
    }
}
