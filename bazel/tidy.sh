#!/usr/bin/env bash
# Runs clang-tidy on every source file, with the compile_commands.json that `./dev lint` leaves.
set -euo pipefail
cd "$(dirname "$0")/.."

# Clang objects to what libstdc++ 12 uses within itself. GCC still checks our own code for that.
# The headers in proto/ are generated. As system headers they are not searched, which saves a third of the time.
git ls-files --cached --others --exclude-standard -- '*.cc' |
  xargs -P "$(nproc)" -n 1 clang-tidy-22 --quiet -p . --extra-arg=-Wno-deprecated-declarations \
    --extra-arg=--system-header-prefix=proto/ 2>&1 |
  { grep --line-buffered -v 'warnings\? generated' || true; }
