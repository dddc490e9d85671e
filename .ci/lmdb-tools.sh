#!/usr/bin/env bash
# Compares the tools with LMDB's own in both directions: Debian's release, and 0.9.35 where micromamba can get it.
set -euo pipefail
cd "$(dirname "$0")/.."

.ci/install-lmdb-utils
releases=(/usr/bin)

newer=$PWD/target/lmdb-0.9.35
if [[ -x $newer/bin/mdb_dump ]] || micromamba create -q -y -p "$newer" -c conda-forge lmdb=0.9.35; then
    releases+=("$newer/bin")
else
    echo "skipped: the comparison with LMDB 0.9.35: it could not be installed"
fi

# LMDB_SAMPLES may name a folder of real files of other projects, one LMDB directory each.
filter=()
if [[ -z ${LMDB_SAMPLES:-} ]]; then
    echo "skipped: the test with real files of other projects: LMDB_SAMPLES is not set"
    filter=(--skip samples)
fi

for tools in "${releases[@]}"; do
    "$tools/mdb_dump" -V
    LMDB_TOOLS=$tools cargo test --workspace --test tools -- --ignored "${filter[@]}"
done
