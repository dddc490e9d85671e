#!/usr/bin/env bash
# Keeps the fuzz targets formatted and compiling. Running them is left to fuzz/run.
set -euo pipefail
cd "$(dirname "$0")/../fuzz"

cargo fmt --check
# Nothing is linked, so libFuzzer's C++ need not be built. The model derives its inputs under `cfg(fuzzing)`.
RUSTFLAGS="--cfg fuzzing" cargo check --no-default-features
