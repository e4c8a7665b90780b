#!/usr/bin/env bash
# run.sh BUILD SECONDS TARGET: fuzzes one target, from its seeds and the corpus of earlier runs.
set -euo pipefail
build=$1 seconds=$2 target=$3
log=$build/$target.log
mkdir -p "$build/corpus/$target" "$build/finds"
TMPDIR=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$TMPDIR"' EXIT
# A zone with summer time, which needs no database.
export TMPDIR TZ=CET-1CEST,M3.5.0,M10.5.0/3 UBSAN_OPTIONS=print_stacktrace=1
export ASAN_OPTIONS=quarantine_size_mb=32:malloc_context_size=8

if "$build/fuzz_$target" -max_total_time="$seconds" -timeout=20 -close_fd_mask=3 \
    -entropic_scale_per_exec_time=1 \
    -dict=tests/fuzz/words.dict -artifact_prefix="$build/finds/$target-" \
    "$build/corpus/$target" "$build/seeds/$target" >"$log" 2>&1; then
    echo "$target: nothing found; $(grep '^#[0-9]*.DONE' "$log" | tr '\t' ' ')"
else
    grep -E -m 16 'ERROR|SUMMARY|runtime error|^ +#[0-9]+ .*/src/' "$log" >&2 || tail "$log" >&2
    echo "$target: FAILED; see $log. To repeat it: TZ=$TZ $build/fuzz_$target" \
        "$(sed -n 's/.*Test unit written to //p' "$log")" >&2
    exit 1
fi
