#!/usr/bin/env bash
# Times memctl beside $PERF, and the daemon, on simulated recordings. Usage: bench.sh MEMD MEMCTL SIMULATE
set -euo pipefail

memd=$1 memctl=$2 simulate=$3
perf=${PERF:-perf}
work=$(mktemp -d /var/tmp/memd-bench.XXXXXX)
trap 'rm -rf "$work"' EXIT
file=$work/simulated.data

# The median of three runs: CPU seconds and peak MiB.
cost() {
  for _ in 1 2 3; do
    /usr/bin/time -o "$work/time" -f '%U %S %M' "$@" >/dev/null 2>&1
    awk '{ printf "%.2f %.0f\n", $1 + $2, $3 / 1024 }' "$work/time"
  done | sort -n | sed -n 2p
}

"$simulate" "$work" --cpus 16 --seconds 10 --rate 62500 --functions 1250
echo "10 million simulated SPE records; $("$perf" --version)"
printf '%-22s %18s %18s %8s\n' KEYS MEMCTL PERF RATIO
for keys in mem,snoop,tlb comm,dso,symbol,mem; do
  read -r ours our_mib < <(cost "$memctl" report -i "$file" --sort "$keys" --limit 0)
  read -r theirs their_mib < <(cost "$perf" report -i "$file" --stdio --itrace=M --mem-mode --sort "$keys")
  printf '%-22s %7s s %4s MiB %7s s %4s MiB %8.0f\n' "$keys" "$ours" "$our_mib" "$theirs" "$their_mib" \
    "$(awk "BEGIN { print $theirs / $ours }")"
done

"$simulate" "$work" --cpus 192 --seconds 10 --functions 1250
"$memd" --replay "$file" --loop --run-dir "$work/run" 2>/dev/null &
trap 'kill $!; wait; rm -rf "$work"' EXIT
ticks() { awk '{ print $14 + $15 }' "/proc/$!/stat"; }
sleep 5
before=$(ticks)
sleep 60
awk -v ticks=$(($(ticks) - before)) -v hertz="$(getconf CLK_TCK)" '/^VmHWM/ {
  printf "A replay of 192 CPUs at 1,000 records a second each: %.1f%% of a core, %.0f MiB\n", 100 * ticks / hertz / 60, $2 / 1024 }' \
  "/proc/$!/status"
