#!/usr/bin/env bash
# Tests the builds for 64-bit Windows, under Wine, for 32-bit Linux and for musl, and lints those for macOS, iOS and Android.
#
#     .ci/platforms.sh [all|quick]
set -euo pipefail
cd "$(dirname "$0")/.."

on() {
    echo "-- [${SECONDS}s] $*" >&2
    if [[ $1 == host ]]; then cargo "$2" --workspace "${@:3}"; else .ci/platforms/cargo "$@"; fi
}

# Each platform reads and changes the databases of all the others. Those before the last need a second visit for that.
exchange() {
    local dir=$PWD/target/platforms/exchange platform
    rm -rf "$dir" && mkdir -p "$dir"
    for platform in "$@" "${@:1:$#-1}"; do
        MDBX_STORE_EXCHANGE=$dir on "$platform" test -q "${features[@]}" --test compatibility -- --ignored --nocapture every_platform
    done
    rm -rf "$dir"
}

# Compiling takes most of the time, so nothing is optimised and the tools are not run.
quick() {
    export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0
    # All that the README's test command builds there.
    for platform in windows macos; do
        on "$platform" clippy -q --workspace --all-targets --all-features -- -D warnings
    done
    for platform in ios android; do
        on "$platform" clippy -q -p mdbx-store --no-default-features -- -D warnings
    done
    features=(-p mdbx-store-tests)
    for platform in windows linux32 musl; do
        on "$platform" test -q "${features[@]}" --test compatibility --test processes -- \
            each_page_size every_order a_live_log_is_replayed too_large_to_map \
            windows:: a_table_full_of_live_readers a_writer_frees_the_pages a_process_that_dies_while_it_syncs
    done
    exchange windows linux32 musl
}

all() {
    local suites=(--lib --test{=api,=model,=compatibility,=durability,=lmdb,=tools,=processes}) puppet
    features=(-p mdbx-store -p mdbx-store-tests)
    for platform in macos ios android; do
        on "$platform" clippy --workspace --all-features -- -D warnings
    done
    for platform in windows linux32 musl; do
        on "$platform" clippy "${features[@]}" --all-targets --all-features -- -D warnings
        on "$platform" test "${features[@]}" --no-fail-fast "${suites[@]}"
    done
    exchange host windows linux32 musl

    # Processes of both widths share one database.
    puppet=$(on linux32 test "${features[@]}" --test processes --no-run 2>&1 | sed -n 's/^ *Executable .*(\(.*\))$/\1/p')
    MDBX_STORE_TEST_PUPPET=$(realpath "$puppet") on host test --test processes -- kills:: readers:: openers:: writer_lock::
}

case ${1:-all} in
all | quick) "${1:-all}" ;;
*)
    sed -n '2,4s/^# \?//p' "$0" >&2
    exit 2
    ;;
esac
