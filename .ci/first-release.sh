#!/bin/bash
# Builds the first release from the repository's history, and has it meet files of this code: it must take one that
# had a log and was closed cleanly, and refuse one with a live log by name, without changing it.
set -euo pipefail
cd "$(dirname "$0")/.."

release=2bfd8f6
source=target/first-release
if [ ! -d $source ]; then
    mkdir -p $source.tmp
    git archive $release | tar -x -C $source.tmp
    mv $source.tmp $source
fi
cargo build --quiet --locked --config profile.dev.opt-level=0 --config profile.dev.debug=false \
    --manifest-path $source/Cargo.toml --target-dir $source/target --bin mdbx-chk --bin mdbx-load
MDBX_STORE_FIRST_RELEASE=$PWD/$source/target/debug cargo test --quiet --workspace --test processes -- --ignored first_release
