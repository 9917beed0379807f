#!/usr/bin/env bash
# Runs the tests that need the real Claude Code, Codex and pi, installing them under target/ first.
# Arguments go to the test binary, such as a test's name.
#
#   VAC_CLAUDE  a copy of the pinned Claude Code to use instead
#   VAC_CORPUS  a folder of real sessions to test as well; only copies are touched
#   VAC_CASE    run only the cases whose name contains this
set -euo pipefail

version=2.1.358
codex_version=0.177.4
pi_version=1.11.0
root=$(cd "$(dirname "$0")/.." && pwd)
prefix=$root/target/clients/claude

is_pinned() {
  local home reported
  home=$(mktemp -d)
  reported=$(env -i HOME="$home" "$1" --version 2>/dev/null) || true
  rm -rf "$home"
  [[ $reported == "$version "* ]]
}

# The native binary is in a platform package, so no install script has to run.
installed_client() {
  local candidate
  for candidate in "$prefix"/node_modules/@anthropic-ai/claude-code-*/claude; do
    if is_pinned "$candidate"; then
      echo "$candidate"
      return
    fi
  done
  return 1
}

# Usage: install FOLDER PACKAGE VERSION
install() {
  local folder=$root/target/clients/$1
  grep -qs "\"version\": \"$3\"" "$folder/node_modules/$2/package.json" && return
  if ! command -v npm >/dev/null; then
    echo "npm is needed to install $2" >&2
    exit 1
  fi
  mkdir -p "$folder"
  npm install --prefix "$folder" --save-exact --ignore-scripts --no-audit --no-fund --loglevel error "$2@$3"
}

if [[ -z ${VAC_CLAUDE:-} ]] && ! VAC_CLAUDE=$(installed_client); then
  install claude @anthropic-ai/claude-code "$version"
  VAC_CLAUDE=$(installed_client) || true
fi
if ! is_pinned "$VAC_CLAUDE"; then
  echo "no working Claude Code $version at ${VAC_CLAUDE:-$prefix}" >&2
  exit 1
fi

install codex @openai/codex "$codex_version"
install pi @earendil-works/pi-coding-agent "$pi_version"
VAC_CODEX=$(echo "$root"/target/clients/codex/node_modules/@openai/codex-*/vendor/*/bin/codex)
VAC_PI=$root/target/clients/pi/node_modules/@earendil-works/pi-coding-agent/dist/bundle/cli.js

VAC_NODE=$(command -v node)
if (($("$VAC_NODE" -p 'parseInt(process.versions.node)') < 22)); then
  VAC_NODE=$root/target/clients/node/bin/node
  if [[ ! -x $VAC_NODE ]] && ! micromamba create -y -q -p "$root/target/clients/node" -c conda-forge nodejs=22; then
    echo "pi needs Node 22 or newer: put it on the PATH, or install micromamba" >&2
    exit 1
  fi
fi
export VAC_CLAUDE VAC_CODEX VAC_PI VAC_NODE

cd "$root"
exec cargo test --locked --test real_client -- --ignored --show-output "$@"
