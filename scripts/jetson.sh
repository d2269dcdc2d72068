# Sourced by scripts/package.
# shellcheck shell=bash

# Usage: is_jetson_with_toolkit ROOT
# Whether this is a Jetson whose CUDA toolkit can build the module. ROOT is put before /etc and /usr.
is_jetson_with_toolkit() {
  [ -e "$1/etc/nv_tegra_release" ] || return 1
  # Where Meson looks, and its trial.
  PATH=$PATH:$1/usr/local/cuda/bin nvcc -std=c++20 -M -x cu /dev/null &>/dev/null && return
  echo "This Jetson has no working CUDA toolkit 12 or later, so libkvant-cuda is left out." \
    "To get one: sudo apt install nvidia-jetpack" >&2
  return 1
}
