#!/usr/bin/env bash
# Builds the library and lays it out under PREFIX: include/lmdb.h, lib/liblmdb.{so.0,so,a} and lib/pkgconfig.
set -euo pipefail
if [[ $# != 1 || $1 == -* ]]; then
    echo "usage: $0 PREFIX" >&2
    exit 2
fi
mkdir -p "$1"/include "$1"/lib/pkgconfig
prefix=$(cd "$1" && pwd)
cd "$(dirname "$0")"

cargo build --release --locked
built=$(cargo metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')/release
install -m 644 include/lmdb.h "$prefix/include/"
install -m 644 "$built/liblmdb.a" "$prefix/lib/"
install -m 755 "$built/liblmdb.so" "$prefix/lib/liblmdb.so.0"
ln -sf liblmdb.so.0 "$prefix/lib/liblmdb.so"
cat > "$prefix/lib/pkgconfig/lmdb.pc" <<END
Name: lmdb
Description: LMDB's C interface on mdbx-store
Version: 0.9.35
Cflags: -I$prefix/include
Libs: -L$prefix/lib -llmdb
Libs.private: -lpthread -ldl -lm
END
echo "installed in $prefix"
