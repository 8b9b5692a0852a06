#!/usr/bin/env bash
# Usage: run.sh BINARIES SECONDS NAME...
# Runs one fuzzer on each core at a time. Each starts from its seeds with a fixed random seed or, if $FUZZ_CORPUS names a
# directory, goes on from what earlier runs left there.
set -euo pipefail

run_one() {
  local name=$1 seed=1 corpus=${FUZZ_CORPUS:-$WORK}/$1 log=$WORK/$1.log
  [[ -z ${FUZZ_CORPUS:-} ]] || seed=0
  mkdir -p "$corpus"
  if "$BINARIES/$name" -seed=$seed -max_total_time="$SECONDS_EACH" -print_funcs=0 -timeout=30 -rss_limit_mb=3072 -malloc_limit_mb=512 \
    -artifact_prefix="$FINDINGS/$name-" "$corpus" >"$log" 2>&1; then
    echo "$name: $(grep -oP '(?<=^Done ).*' "$log"), $(grep -oP 'DONE +cov: \K\d+' "$log") edges"
    echo passed >>"${MEMD_RESULTS:-/dev/null}"
  else
    echo "$name FAILED; to repeat it, give $BINARIES/$name the file named below"
    grep -v '^#[0-9]' "$log" | tail -n 80
    echo failed >>"${MEMD_RESULTS:-/dev/null}"
    return 1
  fi
}

BINARIES=$1
SECONDS_EACH=$2
FINDINGS=${XDG_CACHE_HOME:-$HOME/.cache}/memd/findings
WORK=$(mktemp -d)
trap 'rm -r "$WORK"' EXIT
mkdir -p "$FINDINGS"
export BINARIES SECONDS_EACH FINDINGS WORK UBSAN_OPTIONS=print_stacktrace=1
export -f run_one
# shellcheck disable=SC2016  # That shell expands it.
printf '%s\n' "${@:3}" | xargs -P "$(nproc)" -n 1 bash -c 'run_one "$0"'
