#!/bin/sh
# shellcheck disable=SC2317  # Checks are called by name.
# Runs in the guest. The kernel, its rings and side band, threads, times and instructions are real; the operations,
# addresses, levels and latencies that the stand-in SPE unit reports are made up. The timer's addresses and its
# watchpoints are real, but no emulated instruction waits, so where its samples land says nothing about Arm hardware.

RIG=/sys/module/spe_rig/parameters
CPUS=$(nproc --all)
PAGE_KIB=$(awk '/^KernelPageSize/ { print $2; exit }' /proc/self/smaps)
RUN=/tmp/run
HUGE_PAGES=/sys/kernel/mm/transparent_hugepage/enabled

knobs() { for knob in "$@"; do echo "${knob#*=}" >"$RIG/${knob%=*}"; done; }
ask() { memctl "$@" --target "unix:$RUN/memd.sock"; }
order() {
  command=$1
  shift
  memctl "$command" --target "unix:$RUN/admin.sock" "$@"
}
# A column of `memctl status`.
status() { ask status --format csv | awk -F, -v name="$1" 'NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i } NR == 2 { print $at[name] }'; }
is() { [ "$(status "$1")" = "$2" ]; }
exceeds() { [ "$(status "$1")" -gt "$2" ]; }
samples() { ask report --sort op --format csv "$@" | awk -F, 'NR > 1 { sum += $2 } END { print sum + 0 }'; }
has_samples() { [ "$(samples "$@")" -gt 20 ]; }

eventually() {
  for _ in $(seq 40); do
    "$@" && return
    sleep 0.5
  done
  echo "never came true: $*"
  return 1
}

# `$LAUNCH` goes before the daemon's name.
launch() {
  ${LAUNCH:-} memd --run-dir "$RUN" "$@" 2>/tmp/log &
  echo $! >/tmp/pid
  eventually test -S "$RUN/memd.sock"
}
start() {
  knobs written=0
  launch --cpu-budget 100 "$@"
}

stop() {
  kill -CONT "$(cat /tmp/pid)"
  kill "$(cat /tmp/pid)"
  rm /tmp/pid
  eventually test ! -e "$RUN/memd.sock" && sleep 1
}

# A pause collects all that the unit holds.
has_every_record() { is decoded "$(cat "$RIG/written")"; }
expect_every_record() {
  order pause --for 1h >/dev/null
  eventually has_every_record
  echo "$(status decoded) records"
}

expect_three_to_one() {
  ask report --sort comm,dso,symbol --filter comm=split --format csv | tee /tmp/report | awk -F, '
    $2 == "split" && $3 == "split::Major(int)" { major = $4 }
    $2 == "split" && $3 == "split::Minor(int)" { minor = $4 }
    END { share = major / (major + minor + 1e-9); print major ":" minor; exit !(major > 600 && share > 0.7 && share < 0.8) }'
}

attribution() {
  knobs "$@"
  start
  is source spe
  is cpus "$CPUS"
  for cpu in 0 $((CPUS - 1)); do taskset -c "$cpu" split 1.5 & echo $! >"/tmp/split$cpu"; done
  wait "$(cat /tmp/split0)" "$(cat "/tmp/split$((CPUS - 1))")"
  expect_every_record
  expect_three_to_one
  is malformed 0
  has_samples --filter cpu_node=1 --filter "pid=$(cat "/tmp/split$((CPUS - 1))")"
  ask report --sort mem --format csv | grep -q '^RAM,'
}
check_context_padded() {
  attribution cx=1 pad64=1
  ! grep -q 'context switches' /tmp/log
}
check_context_packed() { attribution cx=1 pad64=0; }
check_switches_padded() {
  attribution cx=0 pad64=1
  grep -q 'threads come from context switches' /tmp/log
}
check_switches_packed() { attribution cx=0 pad64=0; }

expect_samples_from() {
  taskset -c "$1" split 1 &
  wait $!
  eventually has_samples --filter "pid=$!" --filter "cpu=$1"
  has_samples --filter "pid=$!" --filter symbol=split::Major
}

full_ring() {
  knobs "$@"
  start --ring-budget 1MiB
  kill -STOP "$(cat /tmp/pid)"
  knobs ops_per_us=20000
  taskset -c 1 split 0.5
  knobs ops_per_us=1000
  kill -CONT "$(cat /tmp/pid)"
  eventually exceeds truncations 0
  expect_samples_from 1
  expect_every_record
}
check_full_ring() { full_ring old_start=0; }
check_full_ring_with_older_driver() { full_ring old_start=1; }

check_partial_record() {
  start --ring-budget 1MiB
  knobs pad64=0 lose=1 collide=1 ops_per_us=20000
  taskset -c 1 split 0.5
  knobs ops_per_us=1000
  eventually exceeds truncations 0
  expect_samples_from 1
  expect_every_record
  is malformed 1
  exceeds collisions 0
}

check_cpu_off_and_on() {
  start
  echo 0 >/sys/devices/system/cpu/cpu1/online
  eventually is cpus_online $((CPUS - 1))
  echo 1 >/sys/devices/system/cpu/cpu1/online
  eventually is cpus "$CPUS"
  expect_samples_from 1
  # Unseen: off and on again between two looks at the list of CPUs.
  kill -STOP "$(cat /tmp/pid)"
  echo 0 >/sys/devices/system/cpu/cpu2/online
  echo 1 >/sys/devices/system/cpu/cpu2/online
  kill -CONT "$(cat /tmp/pid)"
  sleep 10
  expect_samples_from 2
  expect_every_record
}

RECORD="perf record -q -N -e arm_spe_0/ts_enable=1/ -c 1048576 -a -o /tmp/perf.data --"

check_busy_pmu() {
  mkfifo /tmp/release
  $RECORD sh -c 'touch /tmp/holding; read -r _ </tmp/release' &
  eventually test -e /tmp/holding
  start
  is state blind
  ask status | grep -q busy
  memctl doctor | grep -q busy
  echo >/tmp/release
  eventually is cpus "$CPUS"
  expect_samples_from 0
}

check_perf_during_a_pause() {
  start
  if $RECORD true 2>/dev/null; then return 1; fi
  # shellcheck disable=SC2086  # A command's words.
  order pause -- $RECORD split 0.5
  memctl report -i /tmp/perf.data --sort symbol | grep -q split::Major
  eventually is cpus "$CPUS"
  expect_samples_from 0
}

# Records `split` under the command in the arguments, if any. Whether perf's mmap record of it has its inode.
perf_gets_sound_mmap() {
  "$@" perf record -q -N -e cpu-clock -o /tmp/perf.data -- split 0.5
  perf script -i /tmp/perf.data --show-mmap-events -F ip,sym >/tmp/report
  grep -q "PERF_RECORD_MMAP2.* $(stat -c %i /bin/split) [0-9]*\]: r-xp /bin/split" /tmp/report
}
# On some kernels, a CPU-wide event that asks for build ids makes other profilers take a file's device and inode for its
# build id. perf then loses the symbols of a file on a disk. It keeps those of the guest's files, whose major device
# number of 0 reads as "no build id", so here only the record can show the fault. A second perf that asks for build ids
# tells whether this kernel has the fault at all.
check_perf_beside_the_daemon() {
  start
  perf_gets_sound_mmap
  [ "$(grep -c split::Major /tmp/report)" -gt 100 ]
  if perf_gets_sound_mmap perf record -q -N --buildid-mmap -e dummy -a -o /tmp/other.data --; then
    echo "but this kernel would not garble the record for any profiler"
  else
    echo "though a profiler that asks for build ids garbles the record"
  fi
}
check_daemon_beside_perf_with_build_ids() {
  start
  perf record -q -N --buildid-mmap -e cpu-clock -a -o /tmp/perf.data -- sh -c 'echo $$ >/tmp/split; exec split 1'
  eventually has_samples --filter "pid=$(cat /tmp/split)" --filter symbol=split::Major
}

# The calls that other CPUs have made this one run, as every visit to one of its events is.
calls_on() { awk -v column=$(($1 + 2)) '/Function call interrupts/ { print $column }' /proc/interrupts; }
interrupts_on() { awk -v column=$(($1 + 2)) 'NR > 1 { sum += $column } END { print sum }' /proc/interrupts; }
# How much `$1` grows for the last CPU in `$2` seconds.
growth_of() {
  before=$("$1" $((CPUS - 1)))
  sleep "$2"
  echo $(($("$1" $((CPUS - 1))) - before))
}
is_undisturbed() { [ "$(growth_of interrupts_on 20)" = 0 ]; }

# Checks whose names start with "isolated" need a guest whose last CPU is. This keeps the kernel's own work off
# it: kcompactd and khugepaged ignore isolcpus, and newer kernels let any idle CPU run other CPUs' timers. Once the
# timers that are already there have fired, the CPU takes no interrupt at all.
finish_isolating() {
  echo 0 >/proc/sys/kernel/timer_migration
  grep -lE '^(kcompactd|khugepaged)' /proc/[0-9]*/comm | cut -d/ -f3 | xargs -n 1 taskset -p 1 >/dev/null
  eventually is_undisturbed
}

# The kernel with 64 KiB pages is built without them.
forbid_huge_pages() { [ ! -e "$HUGE_PAGES" ] || echo never >"$HUGE_PAGES"; }

check_isolated_cpu() {
  finish_isolating
  isolated=$((CPUS - 1))
  for source in spe timer; do
    start --source "$source"
    is cpus "$isolated"
    ask status 2>&1 | grep -q "CPU $isolated is isolated"
    taskset -c 1 split 1 &
    wait $!
    eventually has_samples --filter "pid=$!" --filter op=load --filter op=other
    is_undisturbed
    stop
  done

  # Watchpoints that come and go must not disturb it either. Here khugepaged would work for the other programs.
  forbid_huge_pages
  start --source timer
  sleep 3
  calls=$(calls_on "$isolated")
  sharer 600 &
  busy=$!
  expect_reader_and_writer
  kill "$busy"
  sleep 3
  [ "$(calls_on "$isolated")" = "$calls" ]
  stop

  start --cpus "$isolated"
  expect_samples_from "$isolated"
  is cpus 1
  sampled=$(growth_of interrupts_on 2)
  [ "$sampled" -gt 0 ]
  echo "no interrupt in 20 s, and with --cpus $sampled in 2 s"
}

check_isolated_cpu_sampled_idle_and_paused() {
  finish_isolating
  # khugepaged interrupts every CPU, whichever process it works for.
  forbid_huge_pages
  start --cpus "0-$((CPUS - 1))"
  sleep 10
  idle=$(growth_of calls_on 20)
  [ "$idle" -le 8 ]
  taskset -c $((CPUS - 1)) split 600 &
  busy=$!
  trap 'kill "$busy"' EXIT
  sleep 5
  # The emulator is slow while a CPU is busy, so these stretches are short. A visit is two calls or more.
  sampled=$(growth_of calls_on 5)
  [ "$sampled" -ge 10 ]
  order pause --for 1h >/dev/null
  [ "$(growth_of calls_on 5)" = 0 ]
  trap - EXIT
  kill "$busy"
  sleep 5 # Within two seconds, the kernel calls on that CPU to add up the memory statistics of the program's exit.
  [ "$(growth_of calls_on 70)" = 0 ] # Longer than an idle CPU goes without a visit.
  echo "$idle calls in 20 s when idle, $sampled in 5 s when busy, and none when paused"
}

# About 2,100 loads and stores a second.
sample_at_twice_the_default_rate() {
  knobs ops_per_us=1000 written=0
  launch --period 1048576 "$@"
  # All emulated CPUs share one slow clock, so with many of them the daemon's start takes longer than a ring lasts.
  ask watch --count 3 >/dev/null 2>&1
  knobs ops_per_us=4400
  taskset -c 1 split 6
  expect_every_record
}
check_twice_the_default_rate() {
  sample_at_twice_the_default_rate
  is truncations 0
  exceeds decoded 12000
  [ "$PAGE_KIB" = 64 ] || return 0
  # That would not hold with what the kernel allows each user by default.
  stop
  sample_at_twice_the_default_rate --ring-budget $((516 * CPUS))KiB
  exceeds truncations 0
  echo "and $(status truncations) truncations with two pages"
}

check_cpu_time_of_workloads() {
  start
  taskset -c 1 split 10
  sleep 2
  seconds=$(ask status --format json | tr -d ' \n' | sed -n 's/.*"key":"split","value":\([0-9]*\)[0-9]\{9\}.*/\1/p')
  [ "$seconds" -ge 9 ]
  [ "$seconds" -le 10 ]
}

# An older process, of another user, with a private binary.
not_as_root() {
  echo "$1" >/proc/sys/kernel/perf_event_paranoid
  cp /bin/split /tmp/private
  chmod 700 /tmp/private
  taskset -c 1 /tmp/private 600 &
  older=$!
  trap 'kill "$older"' EXIT
  capabilities=+$2,+sys_ptrace,+dac_read_search,+checkpoint_restore
  LAUNCH="/bin/setpriv --reuid 1000 --regid 1000 --clear-groups --inh-caps $capabilities --ambient-caps $capabilities"
  shift 2
  start "$@"
  grep -q '^Uid:.1000' "/proc/$(cat /tmp/pid)/status"
  grep -q '^CapPrm:.0000000000000000' "/proc/$(cat /tmp/pid)/status"
}
check_root_is_confined() {
  start
  grep -q '^Seccomp:.2' "/proc/$(cat /tmp/pid)/status"
  eventually has_samples --filter op=load
  [ "$(grep -c 'cannot confine' /tmp/log)" = 0 ]
}
check_user_with_sys_admin() {
  not_as_root 3 sys_admin
  eventually has_samples --filter symbol=split::Major
}
check_user_with_perfmon() {
  not_as_root 2 perfmon
  eventually has_samples --filter symbol=split::Major
}
check_user_with_too_little() {
  not_as_root 3 perfmon
  eventually is state blind
  ask status | grep -q 'CAP_PERFMON is not enough'
}

# Without steering, the rate would be eleven times as high.
is_near_a_thousand_a_second() {
  rate=$(($(samples --since 3s --filter cpu=1 --filter op=load --filter op=store --filter op=branch --filter op=other) / 3))
  [ "$rate" -gt 700 ] && [ "$rate" -lt 1400 ]
}
check_steering() {
  knobs ops_per_us=12000
  start --ops all --detail 0
  taskset -c 1 split 600 &
  busy=$!
  trap 'kill "$busy"' EXIT
  sleep 7
  eventually is_near_a_thousand_a_second
  echo "$rate a second"
}

check_self_test_sees_through_the_stand_in() {
  start
  if order doctor --self-test >/tmp/doctor; then return 1; fi
  grep -q '^problem  cache-resident' /tmp/doctor
  grep -q '^ok       attribution' /tmp/doctor
  eventually is cpus "$CPUS"
}

fault_in_module() { dd if=/proc/spe_rig of=/dev/null bs=1M count=1 2>/dev/null; }
check_module_loaded_later() {
  rmmod spe_rig
  launch --source faults --period 1
  dd if=/dev/zero of=/dev/null bs=1M count=1 2>/dev/null
  insmod /spe_rig.ko
  eventually has_samples --filter 'dso=[kernel]' --filter symbol=__arch_clear_user
  fault_in_module
  eventually has_samples --filter dso=spe_rig.ko --filter symbol=rig_touch
}

check_kernel_and_module_in_a_recording() {
  release=/lib/modules/$(uname -r)
  mkdir -p "$release"
  cp /spe_rig.ko "$release"
  # shellcheck disable=SC2016  # That shell expands it.
  perf record -q -N --buildid-all -d -e page-faults -c 1 -o /tmp/perf.data -- sh -c 'for file in /dev/zero /proc/spe_rig; do
    dd if=$file of=/dev/null bs=1M count=1 2>/dev/null; done'
  memctl report -i /tmp/perf.data --sort dso,symbol --format csv >/tmp/report
  grep -q '^\[kernel\],__arch_clear_user,2[0-9][0-9],' /tmp/report
  grep -q '^spe_rig.ko,rig_touch,2[0-9][0-9],' /tmp/report
}

# The daemon misses so short a process while it is still reading the kernel's symbols.
finds_short_process_in_cgroup() {
  sh -c 'echo $$ >/tmp/cgroup/db.service/cgroup.procs; exec split 0.3'
  has_samples --filter workload=db.service --filter symbol=split::Major
}
check_cgroup_version_2() {
  mkdir /tmp/cgroup
  mount -t cgroup2 none /tmp/cgroup
  trap 'umount /tmp/cgroup' EXIT
  mkdir /tmp/cgroup/db.service
  start
  eventually finds_short_process_in_cgroup
}

has_any() { [ "$(samples "$@")" -gt 0 ]; }
expect_reader_and_writer() {
  eventually has_samples --filter op=load --filter symbol=sharer::Read --filter symbol_daddr=sharer::g_line
  eventually has_any --filter op=watch --filter symbol=sharer::Publish --filter symbol_daddr=sharer::g_line
}
check_timer_addresses_and_watchpoints() {
  start --source timer
  sharer 600 &
  busy=$!
  trap 'kill "$busy"' EXIT
  expect_reader_and_writer
  # The store was decoded, or its size would be unknown.
  has_any --filter op=watch --filter access_size=8
  # Before Linux 6.7, which has PAGEMAP_SCAN, both of these come from page frames.
  has_any --filter "pid=$busy" --filter data_page_size=4096
  has_any --filter "pid=$busy" --filter data_node=0 --filter data_node=1
  # With both its threads running, the emulated daemon may answer too slowly for `status`.
  trap - EXIT
  kill "$busy"
  is malformed 0
  [ "$(grep -c 'Capstone\|watchpoints\|not confined' /tmp/log)" = 0 ]
  echo "$(samples --filter op=load --filter symbol_daddr=sharer::g_line) loads and $(samples --filter op=watch) hits"
}
check_timer_stacks() {
  start --source timer
  taskset -c 1 split 600 &
  busy=$!
  trap 'kill "$busy"' EXIT
  eventually has_samples --filter op=other --filter op=branch --filter symbol=split::Major --filter caller=main
  ask report --sort stack --filter op=other --filter comm=split --limit 2 --format csv 2>/dev/null | cut -d, -f1,2
}
threads_of() { find "/proc/$1/task" -mindepth 1 -maxdepth 1 | cut -d/ -f5 | sort -n; }
has_threads() { [ "$(threads_of "$1" | wc -l)" = "$2" ]; }
check_timer_cpu_off_and_on() {
  start --source timer
  echo 0 >/sys/devices/system/cpu/cpu1/online
  echo 1 >/sys/devices/system/cpu/cpu1/online
  taskset -c 1 sharer 600 &
  busy=$!
  trap 'kill "$busy"' EXIT
  # The reader, which is its second thread, moves on. A writer that shares a CPU may not run while it is watched.
  eventually has_threads "$busy" 3
  taskset -p 4 "$(threads_of "$busy" | sed -n 2p)" >/dev/null
  expect_reader_and_writer
  has_any --filter op=watch --filter symbol=sharer::Publish --filter cpu=1
  has_samples --filter op=other --filter op=store --filter symbol=sharer::Publish --filter cpu=1
}
check_timer_as_user_with_perfmon() {
  not_as_root 2 perfmon --source timer
  sharer 600 &
  trap 'kill "$older" $!' EXIT
  expect_reader_and_writer
}

set_clock() { date -s "@$(($(date +%s) + $1))" >/dev/null; }
check_clock_steps() {
  set_clock 1800000000
  launch --period 1048576
  taskset -c 1 split 600 &
  busy=$!
  trap 'kill "$busy"' EXIT
  for step in 30 -3 -100; do
    sleep 5
    set_clock "$step"
  done
  sleep 3
  eventually has_samples --since 2s
  ask report --since 1h --sort op | grep -q '^No data from'
  exceeds repeated 0
  # One CPU gives 954 records a second at most.
  ask watch --since 1h --until 2100-01-01 --count 12 --sort cpu --filter cpu=1 --format csv |
    awk -F, 'NR > 1 { sum[$1] += $3 } END { for (second in sum) if (sum[second] > 1300) exit 1 }'
}

check_kernel_log() { ! dmesg | grep -E -A12 'WARNING:|BUG:|Oops'; }

# Each check runs in a shell of its own, which stops at the first command that fails.
if [ $# -gt 0 ]; then
  set -e
  "check_$1"
  exit
fi

all=$(sed -n 's/^check_\([a-z0-9_]*\)().*/\1/p' "$0" | grep -v ^isolated)
[ "$CPUS" -le 8 ] || all="context_padded switches_packed cpu_off_and_on twice_the_default_rate kernel_log"
echo "Linux $(uname -r) on $CPUS CPUs, with $PAGE_KIB KiB pages"
verdict="ALL PASSED"
for check in $(echo "${checks:-$all}" | tr , ' '); do
  knobs ops_per_us=1000 cx=1 pad64=1 lose=0 collide=0 old_start=0
  if sh -x "$0" "$check" >/tmp/output 2>/tmp/trace; then
    echo "PASS $check $(xargs </tmp/output)"
  else
    echo "FAIL $check"
    verdict="SOME FAILED"
    tail -n 15 /tmp/output /tmp/trace /tmp/log /tmp/report /tmp/doctor 2>/dev/null
    ask status
  fi
  [ ! -e /tmp/pid ] || stop || verdict="SOME FAILED"
  rm -rf /tmp/*
done
echo "$verdict"
