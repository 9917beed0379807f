#!/usr/bin/env bash
# Usage: fuzz.sh [SECONDS [TARGET...]]
# Fuzzes the scanner, each adapter and the archive reader, for ten minutes each by default.
# It installs cargo-fuzz under target/, where the corpus stays too. Needs a C++ compiler.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || targets=(scanner claude kiro-flat kiro-directory codex pi grok archive)

PATH=$PWD/target/clients/cargo-fuzz/bin:$PATH
command -v cargo-fuzz >/dev/null || cargo install --locked --root target/clients/cargo-fuzz cargo-fuzz

# vac has no unsafe code, so a sanitizer would only slow it down. Without one, stable Rust will do.
export CARGO_PROFILE_RELEASE_LTO=false CARGO_PROFILE_RELEASE_STRIP=false
for target in "${targets[@]}"; do
  mkdir -p "target/fuzz/corpus/$target"
  cp "fuzz/seeds/$target".* "target/fuzz/corpus/$target"
  VAC_FUZZ=$target cargo fuzz run --sanitizer none --codegen-units 16 --target-dir target/fuzz any "target/fuzz/corpus/$target" -- \
    -max_total_time="$seconds" -max_len=24000 -timeout=20 -rss_limit_mb=2048 -artifact_prefix="target/fuzz/$target-"
done
