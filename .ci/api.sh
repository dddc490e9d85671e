#!/usr/bin/env bash
# Compares the public API with .ci/api.txt. A line that leaves that file is a breaking change.
# After adding to the API, run this with --update.
set -euo pipefail
cd "$(dirname "$0")/.."

rm -rf target/doc/mdbx_store
cargo doc --quiet -p mdbx-store --lib --no-deps --no-default-features --features bincode,compression,json,msgpack
python3 .ci/list_api.py target/doc/mdbx_store > target/api.txt

if gone=$(LC_ALL=C comm -23 <(LC_ALL=C sort .ci/api.txt) <(LC_ALL=C sort target/api.txt) | grep .); then
    printf 'These released declarations were changed or removed:\n%s\n' "$gone" >&2
    exit 1
fi
if [ "${1:-}" = --update ]; then
    cp target/api.txt .ci/api.txt
fi
diff -u .ci/api.txt target/api.txt || { echo "The API has grown: run .ci/api.sh --update" >&2; exit 1; }
