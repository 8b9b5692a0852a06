#!/usr/bin/env bash
# Gets an arm64 kernel for the VM from Debian's packages, unless DIR has it already. It leaves DIR/image, and DIR/build
# to build modules against.
# Usage: kernel.sh default|newer|64k DIR
set -euo pipefail

here=$(dirname "$(realpath "$0")")
unpack=$here/../../bazel/debian_root.sh
host=$(dpkg --print-architecture)
name=$1 dir=$(realpath -m "$2")

# `$1` is the version in the metapackages' names, such as "-6.12", or nothing for the release's own kernel.
unpack_packaged() {
  "$unpack" arm64 "$dir" --no-deps "linux-image$1-arm64/linux-image-[0-9].*[0-9]-arm64" \
    "linux-headers$1-arm64/linux-headers-[0-9].*[0-9]-(arm64|common)"
  "$unpack" "$host" "$dir" --no-deps "linux-headers$1-$host/linux-kbuild-[0-9].*"
  ln -s "$dir"/boot/vmlinuz-* "$dir/image"
  ln -s "$dir"/usr/src/linux-headers-*-arm64 "$dir/build"
  # The headers expect to lie under /, and their vmlinux would call for tools that we do without.
  sed -i "s|^include /usr|include $dir/usr|" "$dir/build/Makefile"
  rm -f "$dir/build/vmlinux"
}

# Debian 12 offers the next release's kernel beside its own. A release that offers none gives nothing here.
newer_version() { apt-cache search --names-only "^linux-image-[0-9]+\.[0-9]+-$host$" | grep -oP '^linux-image\K-[0-9.]+' | sort -V | tail -n 1; }

# Debian packages no kernel with 64 KiB pages. One with only what the checks need takes a few minutes to build.
build_with_large_pages() {
  "$unpack" "$host" "$dir" --no-deps 'linux-source/linux-source-[0-9].*'
  mkdir "$dir/build"
  tar -x -f "$dir"/usr/src/linux-source-*.tar.xz -C "$dir/build" --strip-components=1 \
    --exclude='drivers/gpu/drm/*/*.[ch]' --exclude='drivers/net/*/*.[ch]'
  rm -r "${dir:?}/usr"
  # Without ARM_PMU the kernel does not tell how to convert SPE's timestamps.
  printf 'CONFIG_%s=y\n' ARM64_64K_PAGES ARM64_VA_BITS_48 ARM_PMU BINFMT_ELF BINFMT_SCRIPT BLK_DEV_INITRD \
    CC_OPTIMIZE_FOR_SIZE CGROUPS CPU_ISOLATION DEVTMPFS HIGH_RES_TIMERS HOTPLUG_CPU MODULES MODULE_UNLOAD NET NO_HZ_IDLE \
    NUMA PERF_EVENTS PID_IN_CONTEXTIDR SECCOMP SERIAL_AMBA_PL011 SERIAL_AMBA_PL011_CONSOLE TMPFS UNIX >"$dir/wanted"
  local make=(make -s -C "$dir/build" ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-)
  "${make[@]}" KCONFIG_ALLCONFIG="$dir/wanted" allnoconfig
  "${make[@]}" -j "${VM_JOBS:-$(nproc)}" Image modules
  ln -s build/arch/arm64/boot/Image "$dir/image"
}

cmp -s "$0" "$dir/made_by" && exit
rm -rf "$dir"
case $name in
  default) unpack_packaged "" ;;
  newer) unpack_packaged "$(newer_version || true)" ;;
  64k) build_with_large_pages ;;
  *)
    echo "kernel.sh: there is no kernel '$name'; give default, newer or 64k" >&2
    exit 2
    ;;
esac
cp "$0" "$dir/made_by"
