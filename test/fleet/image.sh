#!/usr/bin/env bash
# Builds deploy/kubernetes/Dockerfile with Podman, and saves the image as DIR/image.tar. DIR has the .deb. It needs root.
# Usage: image.sh DIR BASE
# BASE is a minimal Debian root that stands in for the base image. It is made if it is not there.
set -euo pipefail

directory=$1 base=$2
if [[ ! -e $base ]]; then
  # shellcheck disable=SC1091  # It is the machine's.
  release=$(. /etc/os-release && echo "$VERSION_CODENAME")
  mirror=$(apt-get indextargets --format "\$(REPO_URI)" "Origin: Debian" "Codename: $release" | head -1)
  mmdebstrap --quiet --variant=apt --format=tar "$release" "$base.part" "$mirror"
  mv "$base.part" "$base"
fi

# Podman's storage and state exist only in this mount namespace. The build uses the machine's network to reach Debian.
# shellcheck disable=SC2016  # That shell expands these.
unshare --mount bash -euc '
  mount -t tmpfs none /var/lib
  podman() { test/fleet/podman.sh "$@"; }
  podman import --quiet "$2" localhost/debian
  podman build --quiet --network=host --layers=false --build-arg BASE=localhost/debian \
    -f deploy/kubernetes/Dockerfile -t localhost/memd:test "$1"
  podman save --quiet localhost/memd:test >"$1/image.tar"' bash "$directory" "$base" >/dev/null
