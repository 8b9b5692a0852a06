#!/usr/bin/env bash
# Sets the share that memd states for each problem beside the time that its fix really saves, and counts the verdicts on
# programs that should get none. Usage: measure.sh [RUNS]
set -euo pipefail

memctl=${MEMCTL:-bazel-bin/client/memctl} patterns=${PATTERNS:-bazel-bin/test/workloads/patterns} runs=${1:-20}
snapshot=$(mktemp)
trap 'rm -f "$snapshot"' EXIT

# Prints the program's rate of work.
profile() { "$memctl" run --output "$snapshot" -- "$patterns" "$1" 2>/dev/null | awk '/steps a second/ { print $1 }'; }
ask() { "$memctl" "$1" -i "$snapshot" --format json 2>/dev/null | jq -r "$2"; }

for name in neighbours mailbox heartbeat tickets prefork accounts big-table; do
  fixed_rate=$(for _ in 1 2 3; do profile "$name-fixed"; done | sort -n | sed -n 2p)
  # The rate and the share come from the same run, since both change with where the host puts the virtual CPUs.
  saved=$(awk "BEGIN { printf \"%.0f\", 100 - 100 * $(profile "$name") / $fixed_rate }")
  if [[ $name == accounts || $name == big-table ]]; then
    stated=$(ask explain '(.rows[0] | values | "\(.kind), \(.share | round)% of the workload") // "no finding"')
  else
    stated=$(ask sharing '(.rows[0] | values | "\(.verdict) sharing, \(.workload_share | round)% of the workload, " +
      "\(.thread_share | round)% of one thread") // "no verdict"')
  fi
  echo "$name: $stated; the fix saves $saved%"
done

for name in {neighbours,mailbox,heartbeat,tickets,prefork}-fixed readers relay small-table; do
  verdicts=0
  for _ in $(seq "$runs"); do
    profile "$name" >/dev/null
    verdicts=$((verdicts + $(ask sharing '.rows | length')))
  done
  echo "$name: $verdicts lines listed in $runs runs"
done
