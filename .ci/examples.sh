#!/bin/bash
# Runs the example programs. Each checks its own results.
set -euo pipefail
cd "$(dirname "$0")/.."

for example in inverted_index accounts job_queue follower async_service; do
    cargo run --locked --quiet --example "$example"
done
