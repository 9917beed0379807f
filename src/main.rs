//! Reads the environment and the clock once, and hands over to the command line.

mod cli;

use std::process::ExitCode;

use vac::adapters::Host;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let host = std::env::home_dir().map(|home| Host {
        home,
        cwd: std::env::current_dir().unwrap_or_default(),
        now: jiff::Timestamp::now(),
        environment: std::env::vars_os().collect(),
    });
    cli::main(host)
}
