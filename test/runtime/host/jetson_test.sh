#!/usr/bin/env bash
# On which mock systems scripts/package adds libkvant-cuda to the CPU packages.
set -euo pipefail
# shellcheck source=scripts/jetson.sh
source "$(dirname "$0")/../../../scripts/jetson.sh"

mock=$(mktemp -d)
trap 'rm -rf "$mock"' EXIT
mkdir -p "$mock"/{bin,etc,usr/local/cuda/bin}

# Usage: expect yes|no SYSTEM
expect() {
  local answer=yes
  PATH=$mock/bin is_jetson_with_toolkit "$mock" || answer=no
  [ $answer = "$1" ] || { echo "$2: $answer, expected $1" && exit 1; }
}

# Usage: put_nvcc FOLDER EXIT_STATUS
put_nvcc() {
  printf '#!/bin/sh\nexit %d\n' "$2" >"$mock/$1/nvcc"
  chmod +x "$mock/$1/nvcc"
}

touch "$mock/etc/nv_tegra_release"
expect no "a Jetson without the toolkit"
put_nvcc usr/local/cuda/bin 1
expect no "a Jetson with CUDA 11"
put_nvcc usr/local/cuda/bin 0
expect yes "a Jetson with the toolkit"
mv "$mock/usr/local/cuda/bin/nvcc" "$mock/bin"
expect yes "a Jetson with the toolkit on PATH"
rm "$mock/etc/nv_tegra_release"
expect no "a PC with the toolkit"
