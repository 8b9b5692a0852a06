# Completes memd and memctl from their own help, in bash, or in zsh after bashcompinit.
# shellcheck shell=bash

_memd_complete() {
  local program=$1 word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} command=() words prefix=
  [[ ${program##*/} != memctl ]] || ((COMP_CWORD == 1)) || command=("${COMP_WORDS[1]}")
  case $before in
    -s | --sort | -F | --fields | -f | --filter)
      words=$("$program" keys | sed -n '/^$/q; s/^\([a-z_]*\) .*/\1/p')
      [[ $word != *,* ]] || prefix=${word%,*},
      ;;
    --format) words=$("$program" "${command[@]}" --help | sed -n 's/^ *--format FORMAT *\(.*\) (.*/\1/p' | tr -d ,) ;;
    *)
      if [[ $word == -* ]]; then
        words=$("$program" "${command[@]}" --help 2>/dev/null | grep -oE '^  -[^ ]+' | grep -oE -- '--[a-z-]+')
      elif ((COMP_CWORD == 1)); then
        words=$("$program" --help | sed -n '/^Subcommands/,/^$/s/^  \([a-z]*\) .*/\1/p')
      fi
      ;;
  esac
  # shellcheck disable=SC2207  # The words have no spaces, and zsh has no mapfile.
  COMPREPLY=($(compgen -P "$prefix" -W "${words:-}" -- "${word#"$prefix"}"))
}
complete -o default -F _memd_complete memd memctl
