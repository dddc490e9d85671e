#!/usr/bin/env bash
# Packages the library and the Raft storage, builds them outside the checkout, and installs the tools from the package and from git.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Unoptimised builds in one folder keep this quick. What is checked is that nothing is missing.
export CARGO_TARGET_DIR=$work/target CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false

cargo package --quiet --no-verify --allow-dirty
tar -C "$work" -xzf "$CARGO_TARGET_DIR"/package/mdbx-store-[0-9]*.crate
package=$(echo "$work"/mdbx-store-[0-9]*)
# The Raft storage asks for a published library, so the package stands in for that.
(cd tools/raft && cargo package --quiet --no-verify --allow-dirty --exclude-lockfile)
tar -C "$work" -xzf "$CARGO_TARGET_DIR"/package/mdbx-store-raft-*.crate
raft=$(echo "$work"/mdbx-store-raft-*)
cargo check --quiet --manifest-path "$raft/Cargo.toml" --config "patch.crates-io.mdbx-store.path='$package'"
cd "$work"

for crate in "$package" "$raft"; do
    grep -q 'Apache License' "$crate/LICENSE-APACHE"
    grep -q 'Permission is hereby granted' "$crate/LICENSE-MIT"
    stray=$(find "$crate" -name .ci -o -name tests -o -name fixtures -o -name '*.sh' -o -name '*.mdb')
    test -z "$stray" || { echo "the package ships $stray" >&2; exit 1; }
    # A registry shows this page alone, so it can link to no file.
    page=$crate/$(sed -n 's/^readme = "\(.*\)"/\1/p' "$crate/Cargo.toml")
    test "$(grep -c '](' "$page")" = 0 || { echo "$page has a link" >&2; exit 1; }
done
python3 "$checkout/.ci/check_links.py" "$package"
cargo check --quiet --manifest-path "$package/Cargo.toml" --all-features --examples

cargo new --quiet --vcs none user
cat >> user/Cargo.toml <<TOML
mdbx-store = { path = "$package", default-features = false }
TOML
# The programs are the first examples of the registry's page and of the README.
for page in docs/package.md README.md; do
    awk '/^```rust/ && !seen { on = seen = 1; next } /^```/ { on = 0 } on' "$package/$page" > user/src/main.rs
    cargo run --quiet --manifest-path user/Cargo.toml
done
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
