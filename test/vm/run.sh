#!/usr/bin/env bash
# Boots Debian's arm64 kernel under QEMU, without a network, and runs checks.sh in it once for each number of CPUs.
# VM_KERNEL picks another kernel; see kernel.sh.
# Usage: run.sh CACHE_DIR ARM64_BAZEL_BIN CPUS...
set -euo pipefail

here=$(dirname "$(realpath "$0")")
cache=$1 binaries=$2
shift 2
packages=$cache/packages
kernel=$cache/kernel-${VM_KERNEL:-default}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fetch() {
  rm -rf "$packages"
  "$here/../../bazel/debian_root.sh" arm64 "$packages" busybox-static libatomic1 libcapstone-dev libcpp-httplib-dev \
    libseccomp2 libspdlog-dev linux-perf prometheus-cpp-dev util-linux
  declare -f fetch >"$packages/fetched_by"
}

# Copies a program into the guest, with the shared libraries that it needs.
add() {
  local library
  install -D "$1" "$work/root/$2/$(basename "$1")"
  for library in $(readelf -d "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
    [[ -e $work/root/lib/$library ]] || add "$(find "$packages"/{,usr/}lib/ -name "$library" -print -quit)" lib
  done
}

make_initrd() {
  local program
  mkdir -p "$work/module" "$work"/root/{dev,proc,sys,tmp}
  cp "$here/spe_rig.c" "$work/module"
  echo 'obj-m := spe_rig.o' >"$work/module/Kbuild"
  make -s -C "$kernel/build" M="$work/module" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu- modules
  install "$work/module/spe_rig.ko" "$here/init" "$here/checks.sh" "$work/root"
  for program in "$binaries"/{daemon/memd,client/memctl,test/vm/{split,sharer}} "$packages"/usr/bin/{perf,setpriv} \
    "$(find "$packages"/{,usr/}bin/busybox 2>/dev/null | head -n 1)"; do
    add "$program" bin
  done
  add "$(find "$packages"/usr/lib -name 'libcapstone.so.?' -print -quit)" lib # Loaded by name.
  (cd "$work/root" && find . | cpio --quiet -o -H newc -R 0:0) >"$work/initrd"
}

# Guest time is counted in instructions, so that checks do not depend on how fast or busy the host is.
boot() {
  local cpus=$1 half=$(($1 / 2)) parameters=$2
  timeout 1500 qemu-system-aarch64 -accel tcg,thread=single -icount shift=2,sleep=off \
    -M virt,gic-version=3,virtualization=on -cpu neoverse-n1 -smp "$cpus,sockets=2,cores=$half" -m 1G \
    -object memory-backend-ram,id=m0,size=512M -numa "node,memdev=m0,cpus=0-$((half - 1))" \
    -object memory-backend-ram,id=m1,size=512M -numa "node,memdev=m1,cpus=$half-$((cpus - 1))" \
    -nic none -display none -monitor none -serial stdio -no-reboot \
    -kernel "$kernel/image" -initrd "$work/initrd" \
    -append "console=ttyAMA0 quiet panic=-1 kpti=0 $parameters" </dev/null
}

check() {
  boot "$@" | stdbuf -oL tr -d '\r' | tee "$work/log"
  sed -n 's/^PASS .*/passed/p; s/^FAIL .*/failed/p' "$work/log" >>"${MEMD_RESULTS:-/dev/null}"
  grep -qx 'ALL PASSED' "$work/log"
}

declare -f fetch | cmp -s - "$packages/fetched_by" || fetch
"$here/kernel.sh" "${VM_KERNEL:-default}" "$kernel"
make_initrd
if [[ ${VM_CHECKS:-} != isolated* ]]; then
  for cpus in "$@"; do check "$cpus" "${VM_CHECKS:+checks=$VM_CHECKS}"; done
fi
# These need a boot of their own. Pressure accounting and the lockup detector would wake even an isolated CPU.
if [[ ${VM_CHECKS:-isolated} == isolated* ]]; then
  check 4 "isolcpus=3 psi=0 nowatchdog checks=${VM_CHECKS:-isolated_cpu,isolated_cpu_sampled_idle_and_paused}"
fi
