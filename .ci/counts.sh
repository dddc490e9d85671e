#!/usr/bin/env bash
# Fails if a hot path allocates, or runs over 5% more instructions than is published.
set -euo pipefail
cd "$(dirname "$0")/../benches/counts"

command -v valgrind > /dev/null || { apt-get update -qq && apt-get install -y -qq valgrind > /dev/null; }
cargo fmt --check
cargo clippy -- -D warnings
cargo run --release
