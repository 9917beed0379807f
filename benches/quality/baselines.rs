//! Simple policies to compare with. Each keeps the opening of every input, as a stub would.

use vac::adapters::note::opening;

use crate::cuts::{Cut, Field};
use crate::needs::{Kept, Needs};

const STUB_CHARS: usize = 120;

/// In the order of the report. Those with a budget keep `size` bytes.
pub fn all(cut: &Cut, needs: &Needs, size: usize) -> Vec<Vec<String>> {
    let fields = &cut.prunable;
    let stub = |field: &Field| opening(&field.text, STUB_CHARS).to_owned();
    let whole_in_order = |order: Vec<usize>| {
        let mut kept: Vec<_> = fields.iter().map(stub).collect();
        let mut room = size.saturating_sub(kept.iter().map(String::len).sum());
        for at in order {
            if let Some(left) = room.checked_sub(fields[at].text.len() - kept[at].len()) {
                (room, kept[at]) = (left, fields[at].text.clone());
            }
        }
        kept
    };
    let newest = |calls: usize| {
        fields.iter().map(|field| if field.age < calls { field.text.clone() } else { stub(field) }).collect()
    };

    let mut shuffled: Vec<_> = (0..fields.len()).collect();
    fastrand::Rng::with_seed(fields.len() as u64).shuffle(&mut shuffled);
    let caps: Vec<_> = (0..100_000).step_by(10).collect();
    let cap = 10
        * caps
            .partition_point(|&cap| {
                fields.iter().map(|field| field.text.len().min(cap)).sum::<usize>() <= size
            })
            .saturating_sub(1);
    let head_and_tail = |field: &Field| match field.text.chars().count().checked_sub(cap) {
        Some(excess) => {
            [opening(&field.text, cap / 2), &field.text[opening(&field.text, cap / 2 + excess).len()..]]
                .concat()
        }
        None => field.text.clone(),
    };
    let mut by_need: Vec<_> = (0..fields.len()).collect();
    by_need.sort_by_cached_key(|&at| {
        let text = Kept::of(std::slice::from_ref(&fields[at].text));
        fields[at]
            .text
            .len()
            .checked_div(needs.0.iter().flatten().filter(|needed| text.holds(needed)).count())
            .unwrap_or(usize::MAX)
    });
    vec![
        newest(3),
        whole_in_order(shuffled),
        fields.iter().map(|field| opening(&field.text, cap).to_owned()).collect(),
        fields.iter().map(head_and_tail).collect(),
        newest(10),
        whole_in_order(by_need),
        Vec::new(),
    ]
}
