#!/usr/bin/env bash
# Unpacks Debian packages of any architecture into a directory, with apt state of its own: the host is not changed.
# Usage: debian_root.sh ARCH DIR [--no-deps] PACKAGE...
set -euo pipefail

arch=$1
root=$(realpath -m "$2")
shift 2
state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state/lists/partial" "$state/cache/archives/partial" "$root"
: >"$state/status"
options=(-qq -o "APT::Architecture=$arch" -o "APT::Architectures::=$arch" -o "Dir::State::lists=$state/lists"
  -o "Dir::State::status=$state/status" -o "Dir::Cache=$state/cache" -o Debug::NoLocking=1
  -o "APT::Sandbox::User=$(id -un)")
apt-get "${options[@]}" update

if [[ $1 == --no-deps ]]; then
  shift
  # A name may be that of a metapackage followed by "/" and a pattern, for those of its dependencies that match.
  names=()
  for name in "$@"; do
    if [[ $name == */* ]]; then
      mapfile -t -O "${#names[@]}" names < <(apt-cache "${options[@]}" depends --recurse --important "${name%/*}" |
        grep -E "^${name#*/}$")
    else
      names+=("$name")
    fi
  done
  (cd "$state/cache/archives" && apt-get "${options[@]}" download "${names[@]}")
else
  apt-get "${options[@]}" install -y --download-only --no-install-recommends "$@"
fi
for package in "$state"/cache/archives/*.deb; do dpkg -x "$package" "$root"; done

# Absolute links would point at the host, and newer packages expect /lib to be /usr/lib.
find "$root" -type l -lname '/*' | while read -r link; do ln -sfnr "$root$(readlink "$link")" "$link"; done
for directory in lib lib64; do
  if [[ ! -e $root/$directory && -e $root/usr/$directory ]]; then ln -s "usr/$directory" "$root/$directory"; fi
done
