#!/usr/bin/env bash
# Times vac beside the Python vac-cli, which it installs under target/, and prints a Markdown table.
# Arguments pick jobs by a part of their name; --quick makes one run on small stores.
# Needs python3, /usr/bin/time and about 4 GB in the temporary folder.
#
#   VAC_BENCH_STORES  a folder with the homes usual/, big-session/ and many-files/, to use
#                     instead of generated ones; only copies are touched
set -euo pipefail

version=0.2.1
root=$(cd "$(dirname "$0")/.." && pwd)
venv=$root/target/peers/vac-cli-$version

if [[ ! -x $venv/bin/vac ]]; then
  python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "vac-cli==$version" >&2
fi

cd "$root"
VAC_PEER=$venv/bin/vac exec cargo bench --locked --bench peers -- "$@"
