#!/bin/bash
# Checks that each folder of src/ uses only those before it, that only `store` uses `lock`, and that only `os`
# uses Unix and libc.
set -euo pipefail
cd "$(dirname "$0")/../src"

folders=(collections os page lock cache tree sort space wal store txn admin api backup compaction dump lmdb salvage)
status=0

# Reports the lines of code that match a pattern. Comments may link to anything.
forbid() {
    local rule=$1 pattern=$2
    shift 2
    if grep -rnE --include='*.rs' "$pattern" "$@" | grep -vE '^[^:]+:[0-9]+: *//'; then
        echo "error: $rule" >&2
        status=1
    fi
}

diff <(printf '%s/\n' "${folders[@]}" | sort) <(printf '%s\n' */ | sort)
forbid "name one folder in each use of the crate" 'crate::\{' "${folders[@]}"
for index in "${!folders[@]}"; do
    folder=${folders[index]}
    for later in "${folders[@]:index+1}"; do
        forbid "$folder may not use $later" "(crate|super::super)::$later\\b" "$folder"
    done
    [[ $folder == api ]] || forbid "$folder may not use the crate's exports" 'crate::[A-Z]' "$folder"
    [[ $folder == lock || $folder == store ]] || forbid "only store may use lock" 'crate::lock\b' "$folder"
    [[ $folder == os ]] || forbid "only os may use Unix and libc" 'libc::|rustix::|std::os::' "$folder"
done
exit $status
