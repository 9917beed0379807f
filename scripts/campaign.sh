#!/usr/bin/env bash
# The whole safety campaign, on a release build. Needs Linux and strace.
# Arguments go to the test binary. VAC_SEED picks other random blows.
set -euo pipefail
cd "$(dirname "$0")/.."
VAC_ROUNDS=${VAC_ROUNDS:-1000} exec cargo test --locked --release --test campaign -- --include-ignored --nocapture "$@" >target/campaign.log
