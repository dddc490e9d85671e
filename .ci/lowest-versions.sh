#!/usr/bin/env bash
# Checks the library and the tools against the lowest version of each dependency that Cargo.toml allows.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Without the tests' dependencies, which would ask for later versions.
awk '/^\[/ { skip = /^\[(workspace|(.*\.)?dev-dependencies|profile|\[(test|bench|example))/ } !skip' Cargo.toml > "$work/Cargo.toml"
ln -s "$PWD"/{src,tools,docs,README.md} "$work"
cd "$work"
# Only the choice of versions needs an unstable option. The build is an ordinary one.
RUSTC_BOOTSTRAP=1 cargo generate-lockfile --quiet -Z direct-minimal-versions
cargo check --quiet --locked --all-features
cargo tree --locked --all-features --edges normal --depth 1 --prefix none | tail -n +2 | xargs echo "builds with"
