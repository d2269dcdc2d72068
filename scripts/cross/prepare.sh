# Sourced after scripts/common.sh.
# shellcheck shell=bash

# Usage: prepare_cross_build arm64|armhf [OPTION...]
# Installs Debian's cross compiler, multiarch libraries and QEMU, and configures build-ARCHITECTURE/
# with these options unless it is configured. Libraries that are only headers need no second copy.
# shellcheck disable=SC2154
prepare_cross_build() {
  local architecture=$1 triple=aarch64-linux-gnu
  shift
  [ "$architecture" = arm64 ] || triple=arm-linux-gnueabihf
  if ! { dpkg --print-architecture && dpkg --print-foreign-architectures; } |
    grep -x "$architecture" >/dev/null; then
    echo "Adding the architecture $architecture to dpkg" >&2
    as_root dpkg --add-architecture "$architecture"
  fi
  install_packages g++ "g++-$triple" qemu-user meson pkg-config flatbuffers-compiler \
    libflatbuffers-dev libprotozero-dev nlohmann-json3-dev libcli11-dev libutfcpp-dev \
    {libatomic1,libstdc++6,libxxhash-dev,libiniparser-dev,libminizip-dev,zlib1g-dev,libgtest-dev}:"$architecture" \
    {libjpeg-dev,libpng-dev,libwebp-dev,libexif-dev,libstb-dev,libsndfile1-dev,libpcre2-dev}:"$architecture"
  # Meson finds ccache for itself only in native builds.
  [ ! -d /usr/lib/ccache ] || PATH=/usr/lib/ccache:$PATH
  [ -f "$root/build-$architecture/build.ninja" ] ||
    meson setup "$root/build-$architecture" "$root" \
      --cross-file "$root/scripts/cross/$architecture.ini" "$@" >&2
}
