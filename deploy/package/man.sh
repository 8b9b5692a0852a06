#!/usr/bin/env bash
# Writes a program's manual page from its help. Usage: man.sh PROGRAM SECTION SUMMARY
set -euo pipefail

program=$1 name=${1##*/}

# The help of the program, or of one command.
page() {
  "$program" "$@" --help | sed -e 's/\\/\\e/g; s/-/\\-/g; s/^[.'"'"']/\\\&&/' | awk -v command="${1:-}" '
    /^Usage: / { sub(/^Usage: [^ ]*\//, "Usage: "); print ".PP\n" $0; next }
    /^[A-Z][a-z ]*:$/ { sub(/:$/, ""); examples = $0 == "Examples"; if (command == "") print ".SH " toupper($0); next }
    /^$/ { next }
    /^   +[^ ]/ { sub(/^ +/, ""); print; next }
    /^  [^ ]/ { count = split(substr($0, 3), part, /  +/); print ".TP\n.B " part[1]; if (count > 1) print part[2]; next }
    { print ".PP\n" $0 }'
}

printf '.TH %s %s %s "%s"\n' "${name^^}" "$2" "$(date -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F)" "$("$program" --version)"
printf '.SH NAME\n%s \\- %s\n.SH DESCRIPTION\n' "$name" "$3"
page
for command in $("$program" --help | sed -n '/^Subcommands/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
  echo ".SH ${name^^} ${command^^}"
  page "$command"
done
printf '.SH SEE ALSO\nThe manual is in /usr/share/doc/memd.\n'
