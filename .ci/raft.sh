#!/usr/bin/env bash
# The storage for openraft, which is outside the workspace: its lints, docs and quick tests, and its example and
# benchmark at a tiny scale, and a new crate that follows docs/raft.md. No timing is judged.
set -euo pipefail
cd "$(dirname "$0")/../tools/raft"

cargo fmt --check
# Linting the benchmark's RocksDB needs no RocksDB.
cargo clippy --all-targets --all-features -- -D warnings
RUSTDOCFLAGS="-D warnings" cargo doc --no-deps
cargo test
cargo test --bench append -- 0
cargo run --example cluster -- 300

# A user's crate does not get our lock file, so this one takes the newest version of each dependency. Its manifest
# and its code are the blocks of the manual.
root=$(cd ../.. && pwd)
crate=$(mktemp -d)
trap 'rm -rf "$crate"' EXIT
block() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`\`\`/!p}" "$root/docs/raft.md"; }
mkdir "$crate/src"
{
    printf '[package]\nname = "follows-the-manual"\nedition = "2024"\n[workspace]\n[profile.dev]\ndebug = false\n'
    block toml | sed "s|\"\.\./mdbx-store|\"$root|"
} > "$crate/Cargo.toml"
{ echo '#![allow(dead_code)]'; block rust; } > "$crate/src/lib.rs"
grep -q mdbx_store_raft::open "$crate/src/lib.rs"
cargo check --manifest-path "$crate/Cargo.toml" --target-dir "${CARGO_TARGET_DIR:-target}"
