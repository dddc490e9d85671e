#!/usr/bin/env bash
# The storage for openraft, which is outside the workspace: its lints, docs and quick tests, and its example and
# benchmark at a tiny scale. No timing is judged.
set -euo pipefail
cd "$(dirname "$0")/../tools/raft"

cargo fmt --check
# Linting the benchmark's RocksDB needs no RocksDB.
cargo clippy --all-targets --all-features -- -D warnings
RUSTDOCFLAGS="-D warnings" cargo doc --no-deps
cargo test
cargo test --bench append -- 0
cargo run --example cluster -- 300
