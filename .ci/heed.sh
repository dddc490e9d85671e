#!/usr/bin/env bash
# The tests of heed and of hannoy, which is built on it, with tools/lmdb-master-sys patched in.
# With `quick`, it builds without optimising and leaves out hannoy's tests that compute for minutes.
# WORK names a folder to build in and keep.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
work=${WORK:-$(mktemp -d)}
scratch=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$scratch"; [[ -n ${WORK:-} ]] || rm -rf "$work"' EXIT

# Makes one workspace of the two, so that what they share is built once.
fetch() {
    cargo new --quiet --vcs none --lib wanted
    printf '%s\n' 'heed = "=0.23.1"' 'hannoy = "=0.3.0"' '[workspace]' >> wanted/Cargo.toml
    cargo vendor --quiet --manifest-path wanted/Cargo.toml vendor > /dev/null
    mv vendor/{heed,hannoy} .
    rm -r wanted vendor
    # What hannoy's tests expect depends on the release of its random number generator.
    mv hannoy/Cargo.lock .
    # Its snapshots still hold the number of its previous release, so they fail on LMDB too.
    grep -rlF 'major: 0, minor: 2, patch: 0' hannoy/src/tests | xargs sed -i 's/major: 0, minor: 2, patch: 0/major: 0, minor: 3, patch: 0/'
    # Only its benchmarks use these.
    sed -Ei '/^\[(dev-dependencies\.(anyhow|clap|divan|hnsw_rs|instant-distance)|profile\.dev)\]/,/^$/d' hannoy/Cargo.toml
    cat > Cargo.toml <<TOML
[workspace]
members = ["heed", "hannoy"]
resolver = "3"

[patch.crates-io]
heed = { path = "heed" }
lmdb-master-sys = { path = "$checkout/tools/lmdb-master-sys" }

[profile.dev]
debug = false
incremental = false
TOML
}

# Lists each test as "ok NAME" or "FAILED NAME".
run() {
    cargo test --workspace --no-fail-fast "$@" > log 2>&1 || true
    sed -En 's/^test (.*) \.\.\. (ok|FAILED)$/\2 \1/p' log | sed -E 's/ \(line [0-9]+\)//' | sort > results
}

# Takes the number of tests that pass, and the names of those that do not.
expect() {
    local passed=$1
    shift
    if ! diff <(printf '%s\n' "$@" | grep . | sort) <(sed -n 's/^FAILED //p' results) ||
        [[ $(grep -c '^ok' results) != "$passed" ]]; then
        cat log >&2
        echo "heed: $(grep -c '^ok' results) tests passed, and $passed should" >&2
        return 1
    fi
    echo "heed: [${SECONDS}s] $passed tests pass, and $# fail as expected"
}

mkdir -p "$work"
cd "$work"
[[ -f Cargo.toml ]] || fetch
export CARGO_TARGET_DIR=$work/target TMPDIR=$scratch HANNOY_FUZZ_DURATION_SEC=1 PROPTEST_CASES=8 INSTA_UPDATE=no
cargo tree --invert lmdb-master-sys --depth 0 | grep -F "$checkout/tools/lmdb-master-sys"

if [[ ${1:-} == quick ]]; then
    heavy=(convert_from_arroy_to_hannoy search_on_candidates all_items_are_reachable random_read_writes fuzz_writer)
    passing=65
else
    export CARGO_PROFILE_DEV_OPT_LEVEL=2 CARGO_PROFILE_DEV_DEBUG_ASSERTIONS=false
    heavy=() passing=71
fi
run --lib -- "${heavy[@]/#/--skip=}"
# It counts on LMDB's exact number of pages.
expect "$passing" envs::env::tests::resize_database
run --doc
expect 98 'heed/src/lib.rs - lmdb_version'
