# Bash completion for kvant. It takes the commands and options from kvant's own help.
# shellcheck shell=bash

# Of the first file on the command line. Only plain names, since compgen expands what it is given.
_kvant_entries() {
  local file
  for file in "${COMP_WORDS[@]:2}"; do
    [ -f "$file" ] || continue
    "$1" info "$file" 2>/dev/null | sed -n '/^Entries$/,/^[^ ]/ s/^  \([A-Za-z0-9_.-]\+\)  .*/\1/p'
    return
  done
}

_kvant() {
  local word=${COMP_WORDS[COMP_CWORD]} choices=
  case ${COMP_WORDS[COMP_CWORD - 1]} in
    --backend) choices="auto cpu cuda reference" ;;
    --isa) choices="auto portable avx2 avxvnni avx512vnni neon dotprod i8mm" ;;
    --entry) choices=$(_kvant_entries "$1") ;;
    --fit) choices="stretch crop letterbox" ;;
    --layout) choices="nchw nhwc" ;;
    --pixel-range) choices="1 255" ;;
    --scheme) choices="int8 int16x8 dynamic int4" ;;
    --ranges) choices="minmax percentile mse" ;;
    *)
      if [ "$COMP_CWORD" = 1 ]; then
        choices="--help --version $("$1" --help | sed -n '/^subcommands:/I,/^example/I s/^  \([a-z]\+\) .*/\1/p')"
      elif [[ $word == -* ]]; then
        choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]*')
      fi
      ;;
  esac
  # With no choices, Bash completes file names.
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _kvant kvant
