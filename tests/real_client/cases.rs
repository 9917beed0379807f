//! Runs one check over many cases, so that a failure hides no other.

use std::num::NonZero;
use std::sync::Mutex;
use std::thread;

/// Each case runs on a thread of its name, which is how a panic message names it.
pub fn each<T: Send, R: Send>(
    cases: impl IntoIterator<Item = (String, T)>,
    check: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let wanted = std::env::var("VAC_CASE").unwrap_or_default();
    let cases = cases.into_iter().filter(|(name, _)| name.contains(&wanted));
    let queue = Mutex::new(cases.collect::<Vec<_>>().into_iter());
    let (results, failed) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some((name, case)) = next() {
            let outcome = thread::scope(|scope| {
                let named = thread::Builder::new().name(name.clone());
                named.spawn_scoped(scope, || check(case)).unwrap().join()
            });
            match outcome {
                Ok(result) => results.lock().unwrap().push(result),
                Err(_) => failed.lock().unwrap().push(name),
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "{} cases failed: {failed:#?}", failed.len());
    results.into_inner().unwrap()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    assert!(!values.is_empty(), "nothing was measured");
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

#[test]
fn the_median_of_an_even_count_lies_between_the_middle_two() {
    assert_eq!(median(vec![9.0, 1.0, 2.0]), 2.0);
    assert_eq!(median(vec![9.0, 1.0, 2.0, 4.0]), 3.0);
}
