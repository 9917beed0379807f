#!/usr/bin/env bash
# Runs the tests that need the real Claude Code client, installing it under target/ first.
# Arguments go to the test binary, such as a test's name.
#
#   VAC_CLAUDE  a copy of the pinned client to use instead
#   VAC_CORPUS  a folder of real sessions to test as well; only copies are touched
#   VAC_CASE    run only the cases whose name contains this
set -euo pipefail

version=2.1.358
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

if [[ -z ${VAC_CLAUDE:-} ]] && ! VAC_CLAUDE=$(installed_client); then
  if ! command -v npm >/dev/null; then
    echo "npm is needed to install Claude Code $version" >&2
    exit 1
  fi
  mkdir -p "$prefix"
  npm install --prefix "$prefix" --save-exact --ignore-scripts --no-audit --no-fund \
    "@anthropic-ai/claude-code@$version"
  VAC_CLAUDE=$(installed_client) || true
fi
if ! is_pinned "$VAC_CLAUDE"; then
  echo "no working Claude Code $version at ${VAC_CLAUDE:-$prefix}" >&2
  exit 1
fi
export VAC_CLAUDE

cd "$root"
exec cargo test --locked --test real_client -- --ignored --show-output "$@"
