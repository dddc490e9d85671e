#!/bin/bash
# Checks that each program that must not compile fails with the error code it names. Stable rustdoc compares
# the codes only under RUSTC_BOOTSTRAP; setting that for rustdoc alone rebuilds nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

mkdir -p target
printf '#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec rustdoc "$@"\n' >target/strict-rustdoc
chmod +x target/strict-rustdoc
RUSTDOC="$PWD/target/strict-rustdoc" cargo test --locked --quiet --workspace --doc api::borrowing
