#!/usr/bin/env bash
# Installs the tools from the packaged crate and from git, and builds a dependent crate, outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Unoptimised builds in one folder keep this quick. What is checked is that nothing is missing.
export CARGO_TARGET_DIR=$work/target CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false

cargo package --quiet --no-verify --allow-dirty -p mdbx-store
tar -C "$work" -xzf "$CARGO_TARGET_DIR"/package/mdbx-store-*.crate
package=$(echo "$work"/mdbx-store-*)
cd "$work"

cargo new --quiet --vcs none user
cat >> user/Cargo.toml <<TOML
mdbx-store = { path = "$package", default-features = false }
TOML
# The program is the README's first example.
awk '/^```rust/ && !seen { on = seen = 1; next } /^```/ { on = 0 } on' "$package/README.md" > user/src/main.rs
cargo run --quiet --manifest-path user/Cargo.toml
direct=$(cargo tree --manifest-path user/Cargo.toml -p mdbx-store --edges normal --depth 1 --prefix none | tail -n +2 | cut -d' ' -f1 | xargs)
test "$direct" = "crc32fast libc memmap2 parking_lot rustix twox-hash" || { echo "the library depends on: $direct" >&2; exit 1; }
# A type that is no codec is called that.
echo "fn main() { let _: mdbx_store::Entry<'_, String, u8> = todo!(); }" > user/src/main.rs
complaint=$(cargo build --quiet --manifest-path user/Cargo.toml 2>&1 || true)
grep -qF '`String` is not a codec' <<< "$complaint" || { echo "the compiler said: $complaint" >&2; exit 1; }

install() {
    cargo install --quiet --debug --locked --config 'profile.dev.package."*".opt-level=0' --root "$@"
}
install packaged --path "$package"
install cloned --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)" mdbx-store
for root in packaged cloned; do
    bin=$work/$root/bin
    "$bin/mdbx-copy" -c app.db "$root/copy"
    "$bin/mdbx-dump" -a "$root/copy" | "$bin/mdbx-load" "$root/loaded"
    "$bin/mdbx-drop" -d -s tags "$root/loaded"
    "$bin/mdbx-admin" quota "$root/loaded" 1GiB
    "$bin/mdbx-chk" "$root/loaded" > /dev/null
    test "$("$bin/mdbx-stat" -s users "$root/loaded" | tail -n 1)" = "  Entries: 1"
done
echo "the package installs and its tools work"
