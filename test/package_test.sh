#!/usr/bin/env bash
# Tries dist/ and a clone in clean Debian roots, each in a container. It needs root. Usage: package_test.sh SIMULATE
# PACKAGE_CHECKS names some of: deb tarball clone.
set -euo pipefail

simulate=$1
# shellcheck disable=SC1091  # It is the machine's.
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
arch=$(dpkg --print-architecture)
mirror=$(apt-get indextargets --format "\$(REPO_URI)" "Origin: Debian" "Codename: $release" | head -1)
work=$(mktemp -d /var/tmp/memd-package.XXXXXX)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"

# Usage: make_root NAME RELEASE [PACKAGES]
make_root() {
  root=$work/$1
  mmdebstrap --quiet --variant=apt ${3:+"--include=$3"} "$2" "$root" "$mirror"
  mkdir "$root/data"
  "$simulate" "$root/data" --seconds 3
  mkdir -p "$root/data$root" # For --symfs.
  ln -s /data "$root/data$root/data"
  cp dist/*"$arch"* "$root/data"
}
contain() { systemd-nspawn --quiet --register=no --keep-unit --pipe --directory "$root" "$@"; }

# Under the real systemd: the unit starts, samples the machine, and keeps its history over a restart.
check_deb() {
  make_root deb "$release" systemd,systemd-sysv,man-db,curl
  contain sh -c 'apt-get update -qq && apt-get install -y -qq /data/memd_*.deb >/dev/null'
  echo 'http = 127.0.0.1:7640' >>"$root/etc/memd/memd.conf"
  cat >"$root/data/check" <<'TEXT'
set -euxo pipefail
systemd-analyze verify memd.service
systemctl is-active memd
[ "$(systemctl show -p WatchdogTimestampMonotonic --value memd)" != 0 ]
grep -E '^CapEff:\s0+$' "/proc/$(systemctl show -p MainPID --value memd)/status"
sh -c 'for _ in $(seq 30); do memctl --version; sleep 0.1; done' >/dev/null
systemctl restart memd
memctl status
memctl report --sort comm | grep memctl
curl -sS 127.0.0.1:7640/metrics | grep '^memd_state{state="\(sampling\|degraded\)"} 1'
memctl report -i /data/simulated.data --symfs /data --sort symbol | grep Router::Pick
man memctl | grep -c -e --targets
. /usr/share/bash-completion/completions/memctl
COMP_WORDS=(memctl report --sort mem,sno) COMP_CWORD=3 && _memd_complete memctl && [ "${COMPREPLY[*]}" = mem,snoop ]
apt-get purge -y -qq memd >/dev/null
[ ! -e /var/lib/memd ] && [ ! -e /run/memd ]
touch /data/passed
TEXT
  cat >"$root/etc/systemd/system/check.service" <<'TEXT'
[Unit]
Wants=multi-user.target
After=multi-user.target
SuccessAction=exit
FailureAction=exit
[Service]
Type=oneshot
ExecStart=bash /data/check
StandardOutput=file:/data/log
ExecStopPost=sh -c 'journalctl -u memd >>/data/log'
TEXT
  contain --boot --private-network --capability=CAP_PERFMON,CAP_CHECKPOINT_RESTORE,CAP_SYSLOG \
    --system-call-filter=perf_event_open -- --unit=check.service >/dev/null || true
  cat "$root/data/log"
  [[ -e $root/data/passed ]]
}

# Debian 11 has glibc 2.31.
check_tarball() {
  make_root tarball bullseye
  # shellcheck disable=SC2016  # That shell expands these.
  contain --private-network bash -euxc 'tar -C /opt -xf /data/*.tar.gz; ln -s /opt/memd-*/bin/* /usr/local/bin
    memd --replay /data/simulated.data --symfs /data --speed max --group adm --http 127.0.0.1:7640 &
    until memctl status; do kill -0 $!; sleep 0.2; done
    [ "$(cat /proc/$!/comm)" = memd ]
    memctl sharing | grep "FALSE SHARING"
    kill $! && wait $!'
}

# As a new user would: with sudo, the README's commands, and then the tutorial's.
check_clone() {
  make_root clone "$release" git,sudo
  git clone --quiet --bare . "$root/data/memd.git"
  cat >"$root/data/try" <<'TEXT'
set -euxo pipefail
cd && git clone --quiet file:///data/memd.git && cd memd
time ./dev run | grep 'page faults\|SPE\|PEBS\|IBS\|POWER'
./dev demo | grep Router::Pick
time ./dev test
sed -n '/^    \.\/dev recordings/,/^$/p; s/^    \$ //p; /^    memctl .* -i db-18/p' docs/tutorial.md >~/tutorial
bash -x ~/tutorial >~/answers
grep 'FALSE SHARING\|Loads got\|MADV_HUGEPAGE\|not local' ~/answers
ls /tmp/memd-tutorial/db-18.{html,memd}
TEXT
  contain --capability=CAP_PERFMON,CAP_CHECKPOINT_RESTORE,CAP_SYSLOG --system-call-filter=perf_event_open bash -euc '
    useradd --create-home new && echo "new ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/new
    chown -R new /data/memd.git && runuser -u new -- bash /data/try'
}

for check in ${PACKAGE_CHECKS:-deb tarball clone}; do
  echo "== $check"
  "check_$check"
done
echo "All checks passed"
