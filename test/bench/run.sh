#!/usr/bin/env bash
# Times memd through the interfaces that users call, beside $PERF where that can do the same.
# Usage: run.sh [files] [real] [daemon] [live] [timer] [fixes] [fleet] [arm64] [accuracy]
# FILES names more recordings for `files`, and LOAD one of a busy host for `daemon`, `fleet` and `accuracy`.
# CEPH is a directory with Debian's packages of Ceph and its debug information, whose types `real` then times too.
# `real`, `live` and `timer` need root.
# `arm64` runs ARM64_MEMCTL, a command.
set -euo pipefail

bin=$PWD/bazel-bin
memd=$bin/daemon/memd memctl=$bin/client/memctl perf=${PERF:-perf}
work=$(mktemp -d /var/tmp/memd-bench.XXXXXX)
trap 'jobs -p | xargs -r kill 2>/dev/null || true; wait; rm -rf "$work"' EXIT
target=(--target "unix:$work/run/memd.sock")
http=127.0.0.1:20640
launcher=() # A command that `cost` puts before the one that it times.

simulate() { "$bin/test/fixtures/simulate" "$work" --functions "${FUNCTIONS:-1250}" --name "$@"; }
calc() { awk "BEGIN { printf \"$1\", $2 }"; }

# The median of RUNS: CPU seconds, wall seconds and peak MiB.
cost() {
  local TIMEFORMAT='%3U %3S %3R' seconds # The shell's times are finer than those of /usr/bin/time.
  for _ in $(seq "${RUNS:-3}"); do
    seconds=$({ time /usr/bin/time -o "$work/time" -f %M "${launcher[@]}" "$@" >/dev/null 2>&1; } 2>&1)
    echo "$seconds $(tail -1 "$work/time")" | awk '{ printf "%.3f %.3f %.0f\n", $1 + $2, $3, $4 / 1024 }'
  done | sort -n | sed -n "$(((${RUNS:-3} + 1) / 2))p"
}

# Usage: race TITLE MEMCTL_ARGUMENT... -- PERF_ARGUMENT...
race() {
  local title=$1 ours=() cpu wall mib their_cpu their_mib
  while shift && [[ $1 != -- ]]; do
    ours+=("$1")
  done
  read -r cpu wall mib < <(cost "$memctl" "${ours[@]}")
  read -r their_cpu _ their_mib < <(RUNS=1 cost "$perf" "${@:2}")
  printf '%-48s %5s s (%s wall) %4s MiB | perf %6s s %5s MiB | %4s times less CPU\n' "$title" "$cpu" "$wall" "$mib" \
    "$their_cpu" "$their_mib" "$(calc %.1f "$their_cpu / $cpu")"
}

# The median and the 99th percentile of a command's wall time.
latency() {
  hyperfine -N --warmup 2 --runs "${2:-100}" --export-json "$work/times" "${*:3}" >/dev/null 2>&1
  jq -r --arg title "$1" '.results[0].times | sort | map(. * 10000 | round / 10)
    | "\($title): \(.[length / 2 | floor]) ms, p99 \(.[length * 0.99 | ceil - 1]) ms"' "$work/times"
}

race_reports() {
  local keys
  for keys in mem,snoop,tlb comm,dso,symbol,mem; do
    race "${1##*/} $keys" report -i "$1" --sort "$keys" --limit 0 -- report -i "$1" --stdio --itrace=M --mem-mode --sort "$keys"
    echo "  on one core: $(cost taskset -c 0 "$memctl" report -i "$1" --sort "$keys" --limit 0 | cut -d' ' -f2) s"
  done
}

files() {
  local file command
  # Its binaries differ from the others', which take their place.
  FUNCTIONS=31250 simulate wide --cpus 512 --seconds 10 --rate 1000 --processes 1250
  race_reports "$work/wide.data"
  simulate padded --cpus 16 --seconds 10 --rate 125000 --processes 16
  simulate packed --cpus 64 --seconds 10 --rate 6300 --packed --no-context
  simulate medium --cpus 16 --seconds 10 --rate 12500
  simulate tiny --cpus 4 --seconds 10 --rate 250
  for file in "$work"/{padded,packed}.data ${FILES:-}; do race_reports "$file"; done
  file=$work/medium.data
  race "medium.data, plain report" report -i "$file" -- mem report -i "$file" --stdio
  race "medium.data, samples" samples -i "$file" --format csv -- script -i "$file" --itrace=M
  race "medium.data, samples with perf's fields" samples -i "$file" --format csv \
    --fields comm,tid,cpu,time,period,ip,symbol,dso -- script -i "$file" --itrace=M
  race "medium.data, sharing" sharing -i "$file" -- c2c report -i "$file" --stdio
  for command in explain latency tlb numa hazards "annotate FindEntry" "report --format html" "report --format pprof" \
    "snapshot --output $work/snapshot"; do
    # shellcheck disable=SC2086  # A command's words.
    echo "medium.data, ${command%% --output*} (CPU s, wall s, MiB): $(cost "$memctl" $command -i "$file")"
  done
  echo "medium.data, diff: $(cost "$memctl" diff "$file" "$file")"
  # shellcheck disable=SC2002  # It has to be a pipe.
  echo "padded.data from a pipe: $(cat "$work/padded.data" | RUNS=1 cost "$memctl" report -i - --sort comm,dso,symbol,mem)"
  latency "tiny.data" 100 "$memctl" report -i "$work/tiny.data" --sort comm,dso,symbol,mem
  rm "$work"/*.data
}

# Both tools look for debug information in /usr/lib/debug. For them alone, Ceph's is mounted there.
race_types() {
  local keys libraries=("$CEPH"/usr/lib/*-linux-gnu)
  # shellcheck disable=SC2016  # That shell expands these.
  local launcher=(unshare --mount sh -c 'mount --bind "$0/usr/lib/debug" /usr/lib/debug && exec "$@"' "$CEPH")
  mkdir -p /usr/lib/debug
  "$perf" record -q -d -e page-faults:u -c 1 -o "$work/types.data" -- env "LD_LIBRARY_PATH=${libraries[0]}:${libraries[0]}/ceph" \
    "$CEPH/usr/bin/osdmaptool" "$work/osdmap" --createsimple 2000 --with-default-pool --mark-up-in --test-map-pgs >/dev/null 2>&1
  for keys in type,field srcline; do
    race "The faults of osdmaptool, by $keys" report -i "$work/types.data" --sort "$keys" -- \
      report -i "$work/types.data" --stdio --sort "${keys/field/typeoff}"
  done
}

# Recordings of real programs on this machine: the page faults of a compiler.
real() {
  local record=("$perf" record -q -d -e page-faults) build=(g++ -std=c++20 -O2 -I. -o /dev/null -c)
  # shellcheck disable=SC2016  # That shell expands it.
  "${record[@]}" -z -g -c 1 -o "$work/chains.data" -- sh -c 'ls base/*.cc | xargs -P "$(nproc)" -n 1 "$@"' sh "${build[@]}"
  race "A build's faults with stacks, zstd, by symbol" report -i "$work/chains.data" --sort symbol --limit 0 -- \
    report -i "$work/chains.data" --stdio --no-children -g none --sort symbol
  "${record[@]}" --call-graph dwarf -c 3 -m 64M -o "$work/dwarf.data" -- "${build[@]}" base/demangle.cc
  race "Its stacks, from --call-graph dwarf" report -i "$work/dwarf.data" --format folded -- \
    report -i "$work/dwarf.data" --stdio --no-children --no-inline -g folded,0 --sort symbol
  [[ -z ${CEPH:-} ]] || race_types
  latency "memctl run -- true" 20 "$memctl" run -- true
  rm "$work"/*.data
}

start() {
  "$memd" --run-dir "$work/run" --http "$http" "$@" 2>"$work/log" &
  daemon=$!
  until "$memctl" status "${target[@]}" >/dev/null 2>&1; do
    kill -0 "$daemon"
    sleep 0.1
  done
}
stop() { kill "$daemon" && wait "$daemon"; }
cpu_ns() { "$memctl" status "${target[@]}" --format json 2>/dev/null | jq '.daemon.cpu_time * 1e9 | round'; }
ledger() { "$memctl" status "${target[@]}" --format json 2>/dev/null | jq ".ledger | $1"; }
memory() { awk -v field="$1:" '$1 == field { printf "%.0f MiB", $2 / 1024 }' "/proc/$daemon/status"; }

# Usage: steady TITLE SECONDS. With one stream open, and metrics scraped every 15 seconds.
steady() {
  local before stream
  "$memctl" watch "${target[@]}" --since now >/dev/null 2>&1 &
  stream=$!
  sleep 5
  before=$(cpu_ns)
  for _ in $(seq $(($2 / 15))); do
    sleep 15
    curl -s --noproxy '*' -o /dev/null "$http/metrics"
  done
  echo "$1: $(calc %.2f "($(cpu_ns) - $before) / $2 / 1e7")% of a core; $(memory VmRSS), at most $(memory VmHWM)"
  kill "$stream"
}

# Leaves a busy host's seconds in $work/seconds.
record_seconds() {
  [[ ! -e $work/seconds ]] || return 0
  [[ -n ${LOAD:-} ]] || simulate load --cpus 192 --seconds 70 --processes 16
  LOAD=${LOAD:-$work/load.data}
  start --replay "$LOAD" --state-dir "$work/seconds"
  "$memctl" watch "${target[@]}" >/dev/null 2>&1
  stop
}

accuracy() {
  record_seconds
  "$bin/test/bench/accuracy" "$LOAD" "$work/seconds"
}

daemon() {
  local range command stalled=()
  record_seconds
  start --replay "$LOAD" --state-dir "$work/alone"
  LOAD_SECONDS=45 under_load "Replay, with no clients" sleep infinity
  echo "  at most $(memory VmHWM)"
  stop
  "$bin/test/bench/rig" "$work/seconds" "$work/scratch" --week "$work/week"
  start --replay "$LOAD" --loop --state-dir "$work/week"
  steady "Replay, with a week of history" 300 # So that it adds up a window of each length.
  for range in "1m 100" "24h 20"; do
    latency "Top 50 functions of ${range% *}" "${range#* }" "$memctl" report "${target[@]}" --sort symbol --limit 50 \
      --since "${range% *}"
  done
  latency "Levels of 24h" 20 "$memctl" report "${target[@]}" --sort mem --since 24h
  latency "explain of 24h" 5 "$memctl" explain "${target[@]}" --since 24h
  for command in explain sharing latency tlb numa hazards; do
    latency "$command of 1m" 10 "$memctl" "$command" "${target[@]}" --since 1m
  done
  latency "Starting memctl" 100 "$memctl" --version
  latency "pprof of 10s, with curl" 20 curl -s --noproxy "'*'" "$http/debug/pprof/memaccess?seconds=10"
  echo "/metrics: $(for _ in {1..21}; do curl -s --noproxy '*' -o /dev/null -w '%{time_total}\n' "$http/metrics"; done |
    sort -n | sed -n 11p) s"
  for stream in {1..200}; do
    "$memctl" watch "${target[@]}" --since now --sort symbol --limit $((stream % 4 == 0 ? 0 : 5)) >/dev/null 2>&1 &
    ((stream % 4 != 0)) || stalled+=($!)
  done
  sleep 3
  kill -STOP "${stalled[@]}" 2>/dev/null || true
  sleep 20
  echo "200 streams, 50 not reading: $(ledger '.lost + .overrun') samples lost; at most $(memory VmHWM)"
  kill -CONT "${stalled[@]}" 2>/dev/null || true
  stop
  wait
  rm -r "$work"/{week,scratch}
}

delays_in_top() {
  local tmux=(tmux -S "$work/tmux") turn began
  "${tmux[@]}" new-session -d -x 120 -y 50 "$memctl" top "${target[@]}"
  for turn in {1..7}; do
    sleep "1.$turn"
    cp "$bin/test/bench/faulter" "$work/probe$turn"
    began=$(date +%s%3N)
    "$work/probe$turn" 20000 >/dev/null
    until "${tmux[@]}" capture-pane -p | grep -q "probe$turn"; do
      (($(date +%s%3N) - began < 10000)) || break
      sleep 0.02
    done
    echo $(($(date +%s%3N) - began))
  done
  "${tmux[@]}" kill-server
}

live() {
  local faults=3000000 faulter=$bin/test/bench/faulter before slowed
  start --source faults --state-dir "$work/idle"
  steady "Idle" 60
  echo "A process shows in top after (ms): $(delays_in_top | sort -n | xargs)"
  stop
  echo "A fault takes $("$faulter" $faults) ns"
  start --source faults --period 1 --state-dir "$work/storm"
  sleep 1
  before=$(cpu_ns)
  slowed=$("$faulter" $faults)
  sleep 2
  echo "Under memd, $slowed ns; memd takes $((($(cpu_ns) - before) / $(ledger .decoded))) ns a sample, and lost $(ledger '.lost + .overrun')"
  stop
  /usr/bin/time -o "$work/record" -f '%U %S' "$perf" record -q -a -d -e page-faults -c 1 -o "$work/faults.data" &
  sleep 1
  slowed=$("$faulter" $faults)
  pkill -INT -P $!
  wait $! || true
  read -r report _ < <(RUNS=1 cost "$perf" report -i "$work/faults.data" --stdio --sort comm,dso,symbol)
  echo "Under perf, $slowed ns; record and report take $(calc %.0f "($(tail -1 "$work/record" | tr ' ' +) + $report) * 1e9 / $faults") ns a sample"
  "$perf" record -q -z -d -e page-faults -c 1 -o "$work/zstd.data" "$faulter" $faults >/dev/null
  race "Those faults, compressed with zstd" report -i "$work/zstd.data" --sort comm,dso,symbol -- \
    report -i "$work/zstd.data" --stdio --sort comm,dso,symbol
}

timer_interrupts() { awk '$1 == "LOC:" || /arch_timer/ { print $3 }' /proc/interrupts; }

# Usage: lost_time TITLE ARGUMENT... The median of five runs of `gaps`, with every CPU busy.
lost_time() {
  local gaps short all
  read -r gaps short all < <(for _ in {1..5}; do "$bin/test/bench/gaps" 3 "$(nproc)" "${@:2}"; done | sort -nk2 | sed -n 3p)
  echo "$1: $gaps interruptions a second; $short% of a thread's time lost to those under 50 us, and $all% to all"
}

idle_wakeups() {
  local before
  sleep 3
  before=$(timer_interrupts)
  sleep 10
  echo "$1: $((($(timer_interrupts) - before) / 10)) timer interrupts a second on idle CPU 1"
}

# Usage: under_load TITLE COMMAND... The first 10 s are left out, in which memd reads the command's binaries.
under_load() {
  local before seconds=${LOAD_SECONDS:-30}
  timeout $((seconds + 11)) "${@:2}" >/dev/null 2>&1 &
  cpu_ns >/dev/null # And those that ask it.
  sleep 10
  before=$(cpu_ns)
  sleep "$seconds"
  echo "$1: memd's processes take $(calc %.2f "($(cpu_ns) - $before) / $seconds / 1e7")% of a core, at a $(
    "$memctl" status "${target[@]}" 2>&1 | grep -o 'period [^,]*')"
  wait $! || true
}

# shellcheck disable=SC2016  # The shells that it starts expand these.
timer() {
  local form
  for form in "" shared; do lost_time "Without memd${form:+, sharing a line}" ${form:+"$form"}; done
  idle_wakeups "Without memd"
  start --source timer --state-dir "$work/timer"
  idle_wakeups "With memd"
  under_load "Idle" sleep infinity
  under_load "Every CPU busy" "$bin/test/bench/gaps" 1000 "$(nproc)"
  for form in "" shared; do lost_time "With memd${form:+, sharing a line}" ${form:+"$form"}; done
  echo "Watchpoint hits: $(ledger .watchpoint_hits)"
  under_load "A loop of short processes" bash -c 'while :; do /bin/true; done'
  under_load "A compiler on each CPU" bash -c \
    'while :; do ls base/*.cc | xargs -P "$(nproc)" -n 1 g++ -std=c++20 -O2 -I. -c -o /dev/null; done'
  stop
}

fixes() { test/workloads/measure.sh "${RUNS:-20}"; }

# QEMU logs a line for each instruction. The difference between two files leaves out the start.
arm64() {
  local keys
  instructions() {
    QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1 QEMU_LOG=exec,nochain $ARM64_MEMCTL report -i "$work/$1.data" \
      --sort "$keys" 2>&1 >/dev/null | grep -c '^Trace'
  }
  FUNCTIONS=20 simulate short --cpus 4 --seconds 1 --rate 10000
  FUNCTIONS=20 simulate long --cpus 4 --seconds 1 --rate 20000
  for keys in mem,snoop,tlb comm,dso,symbol,mem; do
    echo "$keys: $((($(instructions long) - $(instructions short)) / 40000)) instructions a record"
  done
}

fleet() {
  local tls=(--tls-cert "$work/cert" --tls-key "$work/key" --tls-ca "$work/cert") url=http://127.0.0.1:20123 hosts
  sql() { curl -s --noproxy '*' --data-raw "$1" "$url"; }
  record_seconds
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout "$work/key" -out "$work/cert" \
    -subj /CN=bench -addext subjectAltName=IP:127.0.0.1 2>/dev/null
  "$bin/test/bench/rig" "$work/seconds" "$work/hosts" --hosts 500 "${tls[@]}" >"$work/500" &
  hosts=$!
  mkdir "$work/clickhouse"
  sed "s|HTTP_PORT|20123|; s|TCP_PORT|20900|; s|DIRECTORY|$work/clickhouse|" test/end_to_end/clickhouse.xml \
    >"$work/clickhouse/clickhouse.xml"
  clickhouse-server --config-file "$work/clickhouse/clickhouse.xml" >/dev/null 2>&1 &
  until [[ -s $work/500 ]] && sql 'SELECT 1' >/dev/null; do
    kill -0 "$hosts" $!
    sleep 0.5
  done
  sql 'CREATE DATABASE memd'
  sql "$(sed -n '/ttl/Id; /^CREATE TABLE/,$p' deploy/clickhouse/schema.sql)"

  head -100 "$work/500" >"$work/100"
  for keys in workload,mem symbol; do
    echo "report --sort $keys, a minute of 100 hosts (CPU s, wall s, MiB): $(
      cost "$memctl" report --targets "$work/100" "${tls[@]}" --sort $keys --since 2m --timeout 1m)"
  done
  echo "collect, a minute of 500 hosts (CPU s, wall s, MiB): $(
    RUNS=1 cost "$memctl" collect --once --targets "$work/500" "${tls[@]}" --clickhouse "$url" --timeout 1m)"
  echo "Of that, to connect and find nothing new: $(
    RUNS=1 cost "$memctl" collect --once --targets "$work/500" "${tls[@]}" --clickhouse "$url")"
  echo "ClickHouse took $(calc %.1f "$(awk '{ print $14 + $15 }' "/proc/$!/stat") / $(getconf CLK_TCK)") s of CPU"
  sql "SELECT sum(rows) AS windows, round(sum(data_uncompressed_bytes) / windows) AS bytes_each,
    round(sum(bytes_on_disk) / windows) AS on_disk_each FROM system.parts WHERE active AND table = 'windows' FORMAT TSKV"
  kill "$hosts" $!
  wait
}

(($# > 0)) || set -- files real daemon live timer fixes fleet
[[ ! $* =~ files|real|live ]] || "$perf" --version
for part in "$@"; do
  echo "== $part"
  "$part"
done
