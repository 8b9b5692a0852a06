#!/usr/bin/env bash
# Podman for tests, with all of its state under /var/lib. Run it in a mount namespace that has a /var/lib of its own.
set -euo pipefail

export HOME=/var/lib/podman-home PODMAN_IGNORE_CGROUPSV1_WARNING=1
export CONTAINERS_CONF_OVERRIDE=$PWD/test/fleet/containers.conf
mkdir -p "$HOME/.config/containers"
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$HOME/.config/containers/policy.json" # Images are local.
exec podman --runroot "$HOME/run" --tmpdir "$HOME/tmp" "$@"
