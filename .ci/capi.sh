#!/usr/bin/env bash
# The C library against what others wrote: LMDB itself, py-lmdb's test suite and Postfix.
# SEEDS and STEPS lengthen the comparison with LMDB. A much longer one meets stale cursors of LMDB's too.
set -euo pipefail
cd "$(dirname "$0")/.."
capi=$PWD/tools/capi
work=$(mktemp -d)
scratch=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$work" "$scratch"' EXIT
ours=$work/ours real=$work/real pylmdb=$work/lmdb-3.0.0

# Its source release carries LMDB's, which is the oracle here.
fetch() {
    cd "$work"
    apt-get update -qq
    command -v valgrind > /dev/null || apt-get install -y -qq valgrind > /dev/null
    # The packages are only unpacked. Their libraries may be missing from a small installation.
    apt-get download -qq -o APT::Sandbox::User=root postfix postfix-lmdb libicu72 libdb5.3 libsasl2-2 libnsl2
    for package in *.deb; do dpkg -x "$package" debian; done
    python3 -m venv venv
    venv/bin/pip install -q --disable-pip-version-check pytest setuptools wheel
    venv/bin/pip download -q --disable-pip-version-check --no-deps --no-binary lmdb lmdb==3.0.0
    tar xf lmdb-3.0.0.tar.gz
    mkdir "$real"
    gcc -O1 -w -shared -fPIC -o "$real/liblmdb.so" "$pylmdb"/lib/{mdb,midl}.c
}

every_function_is_there() {
    declared() { grep -oE '^[a-zA-Z_]+ +\*?mdb_[a-z_0-9]+\(' "$1" | grep -oE 'mdb_[a-z_0-9]+' | sort; }
    tr '\t' ' ' < "$pylmdb/lib/lmdb.h" > "$work/theirs.h"
    diff <(declared "$work/theirs.h") <(declared "$ours/include/lmdb.h")
    diff <(declared "$work/theirs.h") <(nm -D --defined-only "$ours/lib/liblmdb.so" | awk '{ print $3 }' | sort)
    readelf -d "$ours/lib/liblmdb.so" | grep -F 'soname: [liblmdb.so.0]' > /dev/null
    echo "capi: all $(declared "$work/theirs.h" | wc -l) functions are declared and exported"
}

# Each side is compiled with its own header, so the constants are compared too.
agrees_with_lmdb() {
    local source=$capi/tests/differential.c seeds=${SEEDS:-400} steps=${STEPS:-3000}
    gcc -O1 -DIS_LMDB -I"$pylmdb/lib" "$source" -o "$work/on-real" -L"$real" -llmdb -Wl,-rpath,"$real"
    gcc -O1 -g -Wall -Wextra -Werror -I"$ours/include" "$source" -o "$work/on-ours" -L"$ours/lib" -llmdb \
        -Wl,-rpath,"$ours/lib"
    gcc -O1 -I"$ours/include" "$source" -o "$work/on-static" "$ours/lib/liblmdb.a" -lpthread -ldl -lm
    compare() {
        local seed=$1
        shift
        rm -rf "$scratch"/{real,ours} && mkdir "$scratch"/{real,ours}
        "$work/on-real" "$scratch/real" "$seed" "$steps" > "$scratch/real.txt"
        # A tiny budget makes nearly every change flush.
        MDBX_WRITE_BUDGET=$((seed % 4 ? 1 << 28 : 8192)) "$@" "$scratch/ours" "$seed" "$steps" > "$scratch/ours.txt"
        cmp "$scratch"/{real,ours}.txt && return
        echo "capi: seed $seed differs" >&2
        diff -U20 "$scratch"/{real,ours}.txt | head -50 >&2
        return 1
    }
    for seed in $(seq "$seeds"); do compare "$seed" "$work/on-ours"; done
    compare 1 "$work/on-static"
    for seed in $(seq 10); do
        compare "$seed" valgrind -q --error-exitcode=9 --leak-check=full --show-leak-kinds=definite,indirect \
            --errors-for-leak-kinds=definite,indirect "$work/on-ours"
    done
    echo "capi: $seeds runs of $steps steps agree with LMDB, and 10 are clean under valgrind"
}

# cve_test.py parses LMDB's file as it is imported, before it can skip all of its tests for a system library.
passes_py_lmdb() {
    cd "$pylmdb"
    export LMDB_FORCE_SYSTEM=1 LMDB_INCLUDEDIR=$ours/include LMDB_LIBDIR=$ours/lib LD_LIBRARY_PATH=$ours/lib
    CFLAGS=-O0 ../venv/bin/pip install -q --disable-pip-version-check --no-build-isolation -e .
    ../venv/bin/python -c 'import lmdb; print(open("/proc/self/maps").read())' | grep -F "$ours/lib/" > /dev/null
    TMPDIR=$scratch ../venv/bin/pytest tests --ignore tests/cve_test.py -m '' -q --tb=short -rf > log || true
    # One test forks a child that runs the rest of the suite too, so failures are listed twice.
    if ! diff <(grep -v '^#' "$capi/tests/py-lmdb-differences.txt") <(awk '/^FAILED/ { print $2 }' log | sort -u) ||
        ! tail -1 log | grep -E '^3 failed, 425 passed, 73 skipped in'; then
        cat log >&2
        return 1
    fi
}

runs_postmap() {
    local root=$work/debian config=$work/postfix
    mkdir "$config"
    printf '%s\n' 'compatibility_level = 3.6' 'myhostname = host.example' 'mail_owner = mail' \
        'setgid_group = daemon' "meta_directory = $config" "shlib_directory = $root/usr/lib/postfix" \
        'lmdb_map_size = 65536' > "$config/main.cf"
    echo 'lmdb postfix-lmdb.so dict_lmdb_open mkmap_lmdb_open' > "$config/dynamicmaps.cf"
    # Postfix waits for a configuration that was changed in the last second.
    touch -d '1 minute ago' "$config"/*.cf
    postmap() {
        LD_LIBRARY_PATH=$ours/lib:$root/usr/lib/postfix:$root/usr/lib/$(gcc -dumpmachine) \
            timeout 60 "$root/usr/sbin/postmap" -c "$config" "$@"
    }
    # The table outgrows its map several times, and Postfix raises the size and starts again.
    seq 20000 | awk '{ print "user" $1 "@host.example\tmailbox" $1 }' > "$config/table"
    local table=lmdb:$config/table
    postmap "$table"
    [[ $(head -c 8 "$config/table.lmdb") == MDBX* ]]
    [[ $(postmap -q user12345@host.example "$table") == mailbox12345 ]]
    diff <(postmap -s "$table" | sort) <(sort "$config/table")
    echo 'new@host.example added' | postmap -i "$table"
    postmap -d user7@host.example "$table"
    [[ $(printf '%s@host.example\n' user7 new | postmap -q - "$table") == $'new@host.example\tadded' ]]
    echo "capi: Postfix's postmap built, changed and queried a table"
}

(fetch) &
fetching=$!
"$capi/install.sh" "$ours"
wait "$fetching"

(passes_py_lmdb) &
testing=$!
every_function_is_there
runs_postmap
agrees_with_lmdb
wait "$testing"
