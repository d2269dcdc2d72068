# Sourced by each step, which starts in the repository's root.
# shellcheck shell=bash
set -euo pipefail
source scripts/common.sh

# Models with expected outputs, and the tools that judge them. They are not part of the repository.
shared=$root/../shared
corpus=$shared/corpus
kvant=$root/build/Applications/kvant

skip_without_corpus() {
  if [ ! -d "$corpus" ]; then
    echo "Skipped: there is no corpus in $corpus."
    exit 77
  fi
}

# Judges build/'s command on corpus cases.
conformance() {
  python3 "$shared/tools/conformance.py" --kvant "$kvant" "$@"
}

# Runs a command, and drops Ninja's line for each file.
without_progress() {
  "$@" | { grep -v '^\[[0-9]*/[0-9]*\] ' || true; }
}

build_quietly() {
  without_progress ninja -C "$@" -j "$(build_jobs)"
}
