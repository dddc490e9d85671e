#!/usr/bin/env bash
# Builds OpenLDAP from Debian's source package against this library, and runs its tests of the mdb back end.
# The servers listen on loopback only.
#
#     tools/capi/openldap.sh [TEST...]
#
# A TEST is a script's name, such as test020-proxycache. Without any, all run but test079-proxy-timeout,
# in which slapd hangs on LMDB too.
# WORK names a folder that keeps the build and the logs for the next run.
# LIBRARY=lmdb runs the same programs on the LMDB that OpenLDAP carries, for comparison.
# JOBS is the number of tests that run at once. They mostly sleep, for the seconds in OpenLDAP's SLEEP0, SLEEP1 and SLEEP2.
set -euo pipefail
capi=$(cd "$(dirname "$0")" && pwd)
work=${WORK:-$(mktemp -d)}
[[ ${WORK:-} ]] || trap 'rm -rf "$work"' EXIT
mkdir -p "$work"
work=$(realpath "$work")
source=$work/openldap library=$work/${LIBRARY:-ours}/lib

# Apt gets a list of sources and a state of its own, so the system's stay as they are.
fetch() {
    local apt=$work/apt
    mkdir -p "$apt/lists/partial" "$apt/none"
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian" \
        "$(. /etc/os-release && echo "$VERSION_CODENAME") main" > "$apt/sources.list"
    local options=(-qq -o "Dir::Etc::SourceList=$apt/sources.list" -o "Dir::Etc::SourceParts=$apt/none"
        -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt" -o APT::Sandbox::User=root)
    apt-get "${options[@]}" update
    (cd "$apt" && apt-get "${options[@]}" source --download-only openldap)
    mkdir -p "$source"
    tar xf "$apt"/openldap_*.orig.tar.* -C "$source" --strip-components 1
    # Debian ships the standard schemas apart from the rest.
    tar xf "$apt"/openldap_*.debian.tar.* -C "$source/servers/slapd" --strip-components 1 debian/schema
}

# The back end compiles LMDB into itself. Without those two objects, it takes the shared library.
build() {
    cd "$source"
    mkdir -p "$work/lmdb/lib"
    # The back end insists on the version of the header that it was compiled with, which is ours.
    sed -i "s/^#define MDB_VERSION_PATCH.*/$(grep '^#define MDB_VERSION_PATCH' "$capi/include/lmdb.h")/" libraries/liblmdb/lmdb.h
    gcc -O1 -w -shared -fPIC -Wl,-soname,liblmdb.so.0 -o "$work/lmdb/lib/liblmdb.so.0" libraries/liblmdb/{mdb,midl}.c
    ln -sf liblmdb.so.0 "$work/lmdb/lib/liblmdb.so"
    sed -i -E "s/ mdb\.lo midl\.lo$//; s|^MDB_SUBDIR = .*|MDB_SUBDIR = $capi/include|" servers/slapd/back-mdb/Makefile.in
    export LD_LIBRARY_PATH=$work/lmdb/lib
    ./configure CFLAGS='-O0 -w' LDFLAGS="-L$work/lmdb/lib" LIBS=-llmdb --disable-shared --without-tls \
        --without-cyrus-sasl --without-systemd --enable-mdb --enable-ldap --enable-meta --enable-overlays \
        --disable-autoca --disable-otp
    for folder in include libraries clients servers tests; do make -j2 -C "$folder"; done
    touch "$work/built"
}

[[ -d $source ]] || fetch
[[ -e $work/built ]] || (build) > "$work/build.log" 2>&1 || { tail -30 "$work/build.log" >&2 && exit 1; }
[[ ${LIBRARY:-ours} == lmdb ]] || "$capi/install.sh" "$work/ours"
export LD_LIBRARY_PATH=$library
if nm --defined-only "$source/servers/slapd/slapd" | grep -w mdb_txn_begin ||
    ! ldd "$source/servers/slapd/slapd" | grep -F "$library/liblmdb.so.0" > /dev/null; then
    echo "openldap: slapd does not use $library/liblmdb.so.0" >&2
    exit 1
fi

# Each test has a folder and ports of its own. A test that needs a module which was not built says that it is skipped.
run() {
    local port=$((21000 + 10 * $1)) name=$2 log=$logs/$2.log result=passed
    USER_TESTDIR=$logs/$name SLAPD_BASEPORT=$port timeout -s KILL 900 ./run -b mdb "$name" > "$log" 2>&1 < /dev/null ||
        result=FAILED
    if [[ $result == passed ]]; then
        rm -rf "${logs:?}/$name"
        tail -3 "$log" | grep -iE 'test skipped|currently disabled' > /dev/null &&
            result=skipped
    fi
    echo "$result $name"
}

cd "$source/tests"
# The first test would make these, and race with the others.
ln -sfn ../servers/slapd/schema schema
ln -sfn data testdata
export logs=$work/${LIBRARY:-ours}/logs
export -f run
rm -rf "$logs" && mkdir -p "$logs"
(($#)) || set -- $(cd scripts && find . -maxdepth 1 -name 'test[0-9]*' ! -name '*.py' ! -name 'test079-*' -executable -printf '%f\n' | sort)
printf '%s\n' "$@" | nl | xargs -L1 -P "${JOBS:-4}" bash -c 'run "$@"' run | tee "$logs/results"
cut -d' ' -f1 "$logs/results" | sort | uniq -c
! grep -q ^FAILED "$logs/results"
