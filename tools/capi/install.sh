#!/usr/bin/env bash
# Builds the library and lays it out under PREFIX: include/lmdb.h, lib/liblmdb.a, lib/pkgconfig, and the shared library,
# which is lib/liblmdb.so.0, or lib/liblmdb.dylib on macOS.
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
if [[ $(uname -s) == Darwin ]]; then
    install -m 755 "$built/liblmdb.dylib" "$prefix/lib/"
    # A program records this name when it is linked. It would otherwise lead into the checkout.
    install_name_tool -id "$prefix/lib/liblmdb.dylib" "$prefix/lib/liblmdb.dylib"
    private=-lpthread
else
    install -m 755 "$built/liblmdb.so" "$prefix/lib/liblmdb.so.0"
    ln -sf liblmdb.so.0 "$prefix/lib/liblmdb.so"
    private='-lpthread -ldl -lm'
fi
cat > "$prefix/lib/pkgconfig/lmdb.pc" <<END
Name: lmdb
Description: LMDB's C interface on mdbx-store
Version: 0.9.35
Cflags: -I${prefix// /\\ }/include
Libs: -L${prefix// /\\ }/lib -llmdb
Libs.private: $private
END
echo "installed in $prefix"
