//! How much of what the agent goes on to use does a prune keep? The session's own future is the
//! answer key. Usage: `cargo bench --bench quality -- FOLDER [PERCENT]`.

#[path = "quality/baselines.rs"]
mod baselines;
#[path = "quality/cuts.rs"]
mod cuts;
#[path = "quality/moments.rs"]
mod moments;
#[path = "quality/needs.rs"]
mod needs;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cuts::Cut;
use needs::{Kept, Needs};
use rayon::prelude::*;
use vac::Vac;
use vac::adapters::Host;

const POLICIES: [&str; 9] = [
    "value",
    "age",
    "last 3 calls and stubs",
    "random",
    "head",
    "head and tail",
    "last 10 calls and stubs",
    "oracle",
    "nothing",
];
const MEASURES: [&str; 3] = ["identifiers", "edit lines", "whole edits"];

struct Scores {
    project: String,
    /// By policy: the share lost of each measure, averaged over the cuts that need any.
    lost: Vec<[Option<f64>; 3]>,
    /// By policy: the share of the prunable text that stays.
    size: Vec<f64>,
    cuts: usize,
    prediction_errors: Vec<f64>,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

fn score(vac: &Vac, log: &Path, percent: f64) -> Option<Scores> {
    let session = cuts::Recording::read(vac, log)?;
    let outcome = |cut: Cut| {
        let needs = Needs::of(&cut);
        let value = cut.pruned(vac, vac::plan::prune::Method::Value, percent);
        let size = value.iter().map(String::len).sum();
        let mut kept = vec![value, cut.pruned(vac, vac::plan::prune::Method::Age, percent)];
        kept.extend(baselines::all(&cut, &needs, size));
        let whole = cut.prunable.iter().map(|field| field.text.len()).sum::<usize>() as f64;
        kept.iter()
            .map(|texts| {
                (needs.lost(&Kept::of(texts)), texts.iter().map(String::len).sum::<usize>() as f64 / whole)
            })
            .collect::<Vec<_>>()
    };
    let outcomes: Vec<_> = session.cuts(vac).map(outcome).collect();
    let policies = || 0..POLICIES.len();
    Some(Scores {
        project: session.project.clone(),
        lost: policies()
            .map(|policy| {
                [0, 1, 2].map(|measure| mean(outcomes.iter().filter_map(|cut| cut[policy].0[measure])))
            })
            .collect(),
        size: policies()
            .map(|policy| mean(outcomes.iter().map(|cut| cut[policy].1)).unwrap_or(0.0))
            .collect(),
        cuts: outcomes.len(),
        prediction_errors: session.prediction_errors(),
    })
}

fn ratio<'a>(sessions: impl Iterator<Item = &'a Scores> + Clone, measure: usize) -> f64 {
    let lost = |policy: usize| {
        mean(sessions.clone().filter_map(|scores| scores.lost[policy][measure])).unwrap_or(f64::NAN)
    };
    lost(0) / lost(1)
}

fn report(title: &str, sessions: &[&Scores]) {
    let cuts: usize = sessions.iter().map(|scores| scores.cuts).sum();
    println!("\n{title}: {} sessions, {cuts} cuts\n", sessions.len());
    println!("| Policy | Text kept | Lost: {} |\n|---|--:|--:|--:|--:|", MEASURES.join(" | "));
    let percent = |share: Option<f64>| share.map_or("".into(), |share| format!("{:.1}%", share * 100.0));
    for (policy, name) in POLICIES.iter().enumerate() {
        let lost = [0, 1, 2]
            .map(|measure| percent(mean(sessions.iter().filter_map(|scores| scores.lost[policy][measure]))));
        println!(
            "| {name} | {} | {} |",
            percent(mean(sessions.iter().map(|scores| scores.size[policy]))),
            lost.join(" | ")
        );
    }
    let mut random = fastrand::Rng::with_seed(1);
    let ratios = [0, 1, 2].map(|measure| {
        let resample = |_| {
            ratio(
                sessions
                    .iter()
                    .map(|_| sessions[random.usize(..sessions.len())])
                    .collect::<Vec<_>>()
                    .into_iter(),
                measure,
            )
        };
        let mut samples: Vec<_> = (0..2000).map(resample).filter(|ratio| ratio.is_finite()).collect();
        samples.sort_by(f64::total_cmp);
        let quantile =
            |share: f64| samples.get((samples.len() as f64 * share) as usize).copied().unwrap_or(f64::NAN);
        format!(
            "{:.2} ({:.2} to {:.2})",
            ratio(sessions.iter().copied(), measure),
            quantile(0.025),
            quantile(0.975)
        )
    });
    println!("| value against age (95% interval) | | {} |", ratios.join(" | "));
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let Some(folder) = arguments.first() else {
        return println!("usage: cargo bench --bench quality -- FOLDER [PERCENT]");
    };
    let percent = arguments.get(1).map_or(35.0, |percent| percent.parse().expect("PERCENT is a number"));
    let home = tempfile::tempdir().unwrap();
    let host = Host {
        home: home.path().into(),
        cwd: std::env::current_dir().unwrap(),
        now: jiff::Timestamp::now(),
        environment: Default::default(),
    };
    let vac = Vac::new(host).unwrap();
    let files =
        walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    let logs: Vec<PathBuf> = files
        .filter(|path| {
            path.extension() == Some("jsonl".as_ref()) && !path.to_string_lossy().contains("agent-")
        })
        .collect();
    let all: Vec<_> = logs.par_iter().filter_map(|log| score(&vac, log, percent)).collect();

    // Projects alternate, in the order of their names, between the two halves.
    let mut projects: BTreeMap<_, Vec<_>> = BTreeMap::new();
    all.iter()
        .filter(|scores| scores.cuts > 0)
        .for_each(|scores| projects.entry(&scores.project).or_default().push(scores));
    for (half, title) in ["Tuning projects", "Held-out projects"].into_iter().enumerate() {
        let chosen = projects.iter().skip(half).step_by(2);
        let names: Vec<_> = chosen.clone().map(|(name, _)| name.as_str()).collect();
        report(
            &format!("{title} ({})", names.join(", ")),
            &chosen.flat_map(|(_, sessions)| sessions.clone()).collect::<Vec<_>>(),
        );
    }
    report("All projects", &projects.into_values().flatten().collect::<Vec<_>>());

    moments::report(&vac, &logs);

    let mut errors: Vec<_> = all.iter().flat_map(|scores| &scores.prediction_errors).collect();
    errors.sort_by(|a, b| a.total_cmp(b));
    if let (Some(median), Some(high)) = (errors.get(errors.len() / 2), errors.get(errors.len() * 9 / 10)) {
        println!(
            "\nPredicted context against the next recorded usage, over {} requests: median error {:.1}%, 90th percentile {:.1}%",
            errors.len(),
            **median * 100.0,
            **high * 100.0
        );
    }
}
