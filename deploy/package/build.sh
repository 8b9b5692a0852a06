#!/usr/bin/env bash
# Makes a .deb and a tarball in dist/. Usage: build.sh ARCH TRIPLE ROOT BIN
# BIN is the bazel-bin of that architecture, and ROOT has its libraries. The native programs give the man pages
# their text, and the .deb its dependencies. For tests, DIST replaces dist/, COMPRESSION replaces xz, and FORMS=deb
# leaves out the tarball.
set -euo pipefail
umask 022

arch=$1 triple=$2 root=$3 bin=$4
here=deploy/package
native=("$PWD/bazel-bin/daemon/memd" "$PWD/bazel-bin/client/memctl")
version=$("${native[0]}" --version | cut -d' ' -f2)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
dist=${DIST:-dist}
mkdir -p "$dist"
rm -f "$dist"/memd*"$arch"* # Of any version.

put() { install -D -m 644 "$@"; }
programs() {
  install -D -s --strip-program="$triple-strip" -t "$1" "$bin/daemon/memd" "$bin/client/memctl"
}
# All that goes under /usr/share.
share() {
  "$here/man.sh" "${native[0]}" 8 'always-on memory profiling' | gzip -9n | put /dev/stdin "$1/man/man8/memd.8.gz"
  "$here/man.sh" "${native[1]}" 1 'ask memd or a perf.data file' | gzip -9n | put /dev/stdin "$1/man/man1/memctl.1.gz"
  put "$here/completion.bash" "$1/bash-completion/completions/memctl"
  ln -s memctl "$1/bash-completion/completions/memd"
  put -t "$1/doc/memd" README.md CHANGELOG.md
  put LICENSE "$1/doc/memd/copyright"
  find docs proto/*.proto deploy/{clickhouse,grafana,kubernetes,profilers,prometheus,systemd} -type f ! -name BUILD.bazel |
    while read -r file; do put "$file" "$1/doc/memd/$file"; done
  # Of what is linked in.
  for package in libabsl-dev libcli11-dev libdeflate-dev libgrpc++-dev libiberty-dev libncurses-dev libprotobuf-dev \
    libre2-dev libzstd-dev nlohmann-json3-dev; do
    put "/usr/share/doc/$package/copyright" "$1/doc/memd/licenses/${package%-dev}"
  done
}

deb() {
  local tree=$work/deb depends capstone
  programs "$tree/usr/bin"
  share "$tree/usr/share"
  put deploy/systemd/memd.conf "$tree/etc/memd/memd.conf"
  put deploy/systemd/memd.service "$tree/usr/lib/systemd/system/memd.service"
  put deploy/systemd/sysusers.conf "$tree/usr/lib/sysusers.d/memd.conf"
  install -D -t "$tree/DEBIAN" "$here"/{postinst,prerm,postrm}
  echo /etc/memd/memd.conf >"$tree/DEBIAN/conffiles"
  put /dev/null "$work/debian/control"
  depends=$(cd "$work" && dpkg-shlibdeps -O "${native[@]}" 2>/dev/null)
  # It is loaded by name at run time, so dpkg-shlibdeps does not see it.
  capstone=$(dpkg -S "$(realpath /usr/lib/"$(gcc -dumpmachine)"/libcapstone.so)" | cut -d: -f1)
  cat >"$tree/DEBIAN/control" <<TEXT
Package: memd
Version: $version
Architecture: $arch
Maintainer: ${DEBFULLNAME:-memd} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk "$tree" | cut -f1)
Depends: ${depends#*=}, $capstone, init-system-helpers, systemd-standalone-sysusers | systemd-sysusers | systemd
Recommends: libdebuginfod1
Section: admin
Priority: optional
Description: always-on memory profiling
 A daemon that samples memory accesses and keeps a week of them, and memctl,
 which shows them live, for any past moment, or from a perf.data file.
TEXT
  dpkg-deb --root-owner-group -Z"${COMPRESSION:-xz}" -z3 --build "$tree" "$dist/memd_${version}_$arch.deb" >/dev/null
}

# Copies a library, and those that it needs, into the directory `$1`.
bundle() {
  local directory=$1 name path
  for name in "${@:2}"; do
    [[ ! -e $directory/$name ]] || continue
    path=$(find -L "$root"/{usr/,}lib/"$triple" -maxdepth 1 -name "$name" -print -quit)
    install -D "$path" "$directory/$name"
    # shellcheck disable=SC2046  # A list of names.
    bundle "$directory" $(needed "$path")
  done
}
needed() { readelf -d "$@" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'; }

tarball() {
  local name=memd-$version-linux-$arch program loader library package
  local tree=$work/$name
  programs "$tree/libexec/memd"
  share "$tree/share"
  loader=$(readelf -l "$bin/daemon/memd" | sed -n 's|.*interpreter: .*/\(.*\)\]|\1|p')
  # shellcheck disable=SC2046  # A list of names.
  bundle "$tree/lib/memd" "$loader" $(needed "$tree"/libexec/memd/*) \
    "$(readelf -d "$root/usr/lib/$triple/libcapstone.so" | sed -n 's/.*(SONAME).*\[\(.*\)\]/\1/p')"
  for library in "$tree"/lib/memd/*; do
    package=$(dpkg -S "*/$(gcc -dumpmachine)/${library##*/}" 2>/dev/null | head -1 | cut -d: -f1) || continue
    put "/usr/share/doc/$package/copyright" "$tree/share/doc/memd/licenses/$package"
  done
  # A process is named after its loader.
  for program in memd memctl; do
    ln "$tree/lib/memd/$loader" "$tree/lib/memd/$program"
    install -D "$here/launcher.sh" "$tree/bin/$program"
  done
  tar -C "$work" --owner=0 --group=0 --sort=name -czf "$dist/$name.tar.gz" "$name"
}

deb
[[ ${FORMS:-} == deb ]] || tarball
ls "$dist"/*"$version"*"$arch"*
