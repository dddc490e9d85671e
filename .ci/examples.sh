#!/bin/bash
# Runs the example programs. Each checks its own results.
set -euo pipefail
cd "$(dirname "$0")/.."

# With the whole workspace selected, the library is the one that the tests were built on.
cargo build --locked --quiet --workspace --examples
target/debug/examples/time_series --points 20000
for example in inverted_index accounts job_queue follower async_service chain_indexer compression; do
    "target/debug/examples/$example"
done
