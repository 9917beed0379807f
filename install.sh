#!/bin/sh
# Builds vac and installs it, from this checkout or from a git URL.
set -eu

usage() {
  echo "usage: install.sh [--root DIR] [GIT_URL]"
  echo "Installs vac as DIR/bin/vac. DIR defaults to Cargo's own, usually ~/.cargo."
}

fail() {
  printf 'error: %s\n' "$1" >&2
  exit 1
}

root=${CARGO_INSTALL_ROOT:-${CARGO_HOME:-$HOME/.cargo}}
url=
while [ $# -gt 0 ]; do
  case $1 in
    -h | --help) usage && exit 0 ;;
    --root) root=${2:?--root needs a folder} && shift ;;
    --git) url=${2:?--git needs a URL} && shift ;;
    -*) usage >&2 && exit 2 ;;
    *) url=$1 ;;
  esac
  shift
done

command -v cargo >/dev/null || fail "cargo is missing. Install Rust from https://rustup.rs"
command -v "${CC:-cc}" >/dev/null ||
  fail "a C compiler is missing. Install build-essential, or on macOS run: xcode-select --install"
version=$(cargo --version) || fail "cargo does not run. Try: rustup default stable"
minor=${version#cargo 1.}
[ "${minor%%.*}" -ge 89 ] || fail "vac needs Rust 1.89 or later, not $version. Run: rustup update"

if [ -n "$url" ]; then
  cargo install --locked --force --root "$root" --git "$url" vac
else
  checkout=$(dirname "$0")
  grep -qs '^name = "vac"$' "$checkout/Cargo.toml" ||
    fail "this is not a checkout of vac. Give its git URL: install.sh GIT_URL"
  cargo install --locked --force --root "$root" --path "$checkout"
fi

installed=$(cd "$root/bin" && pwd)/vac
found=$(command -v vac || true)
if [ -z "$found" ]; then
  printf 'warning: %s is not on your PATH\n' "${installed%/vac}" >&2
elif ! cmp -s "$found" "$installed"; then
  printf 'warning: another vac comes first on your PATH: %s\n' "$found" >&2
  echo "If it is the Python vac-cli, which writes without --apply, remove it: pip uninstall vac-cli" >&2
fi
printf 'Installed %s. Start with: vac doctor\n' "$installed"
