#!/bin/bash
# Keeps the benchmarks working: every row of the comparison against LMDB at a tiny scale, with its
# result checks, then the sweep likewise, and each criterion bench once. No timing is judged.
set -euo pipefail
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo test --workspace --bench engine

cargo build -p mdbx-store -p mdbx-store-capi
built=$(realpath "${CARGO_TARGET_DIR:-target}/debug")

cd benches/compare
cargo fmt --check
# The adapters of libmdbx, redb, fjall and canopydb would take minutes to build; these two need no build to be linted.
cargo clippy --all-targets --features raft,rocksdb,leveldb -- -D warnings
cargo test --features raft
cargo build --features raft
compare=${CARGO_TARGET_DIR:-target}/debug/compare

if ! "$compare" --scale 0.001 --repeats 2 --workloads '*' --engines ours,ours-timer,lmdb --dir "$scratch" \
    --json "$scratch/run.json" >"$scratch/log" 2>&1; then
    grep -v '^[|[]' "$scratch/log"
    exit 1
fi
cp ../../docs/{performance,peers}.md "$scratch"
"$compare" report "$scratch/run.json" --docs "$scratch"
"$compare" list | while read -r row _; do
    grep -Eq "\| \`$row\` \|.* [0-9]+\.[0-9]{2}x? \|" "$scratch/performance.md" || { echo "no ratio for $row"; exit 1; }
done
grep -q 'Open, get, close' "$scratch/performance.svg"

"$compare" snapshots --scale 0.001 --dir "$scratch" | grep -q '^| Going back'

(cd heed && cargo fmt --check)
cargo build --manifest-path heed/Cargo.toml --target-dir "${CARGO_TARGET_DIR:-target}"
../../.ci/install-lmdb-utils
"$compare" sweep --scale 0.002 --repeats 1 --dir "$scratch" --capi "$built/liblmdb.so" --tools "$built" \
    --heed "$compare-heed" >"$scratch/sweep" 2>"$scratch/log" || { cat "$scratch/log"; exit 1; }
for interface in typed codec capi heed tools raft; do
    grep -q "^| $interface/" "$scratch/sweep" || { echo "the sweep has no $interface rows"; exit 1; }
done
echo "compare: every row ran and passed its checks"
