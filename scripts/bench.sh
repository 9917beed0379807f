#!/usr/bin/env bash
# Times vac beside the Python vac-cli and ccusage, which it installs under target/, and prints a Markdown table.
# Arguments pick jobs by a part of their name; --quick makes one run on small stores.
# Needs python3, npm, /usr/bin/time and about 12 GB in the temporary folder.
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

ccusage=$root/target/peers/ccusage-20.0.24
if [[ ! -d $ccusage/node_modules ]]; then
  npm install --prefix "$ccusage" --ignore-scripts --no-audit --no-fund ccusage@20.0.24 >&2
fi
native=$(echo "$ccusage"/node_modules/@ccusage/*/bin/ccusage)
chmod +x "$native"

cd "$root"
VAC_CCUSAGE=$native VAC_PEER=$venv/bin/vac exec cargo bench --locked --bench peers -- "$@"
