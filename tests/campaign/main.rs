//! Every writing command on every format, under kills, full disks, rivals and a client that appends.
//!
//! `cargo test` runs a quick, seeded part, and `scripts/campaign.sh` all of it.
//!
//! - `VAC_ROUNDS`: how many random blows each test deals.
//! - `VAC_SEED`: which ones.

#[path = "../support/mod.rs"]
mod support;

mod random;
mod scene;
mod syscalls;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |number| number.parse().unwrap())
}
