# Sourced by the other scripts. Sets `root` and `cache`.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kvant

# Lets clones in different folders share compiled objects.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1

# Runs a command as root.
as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the named Debian packages that are missing, and says so.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Install the equivalents of these yourself: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "Installing with apt: ${missing[*]}" >&2
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs what building needs, and configures build/ with these options unless it is configured.
prepare_build() {
  install_packages g++ meson pkg-config flatbuffers-compiler libflatbuffers-dev libprotozero-dev \
    nlohmann-json3-dev libxxhash-dev libiniparser-dev libminizip-dev zlib1g-dev libcli11-dev \
    libjpeg-dev libpng-dev libwebp-dev libexif-dev libstb-dev libsndfile1-dev libpcre2-dev libutfcpp-dev \
    libgtest-dev libopenblas0-serial pybind11-dev python3-dev libgstreamer-plugins-base1.0-dev
  [ -f "$root/build/build.ninja" ] || meson setup "$root/build" "$root" "$@" >&2
}

# Compiling takes up to 1 GB a job, which a small board does not have for each core.
build_jobs() {
  awk -v cores="$(nproc)" '/^MemTotal/ { jobs = int($2 / 900000); if (jobs < 1) jobs = 1
    print jobs < cores ? jobs : cores }' /proc/meminfo
}

# Puts the Python tools of a requirements file first on PATH, in an environment outside the tree.
use_python_tools() {
  local tools
  tools=$cache/python-$(cat "$1" <(python3 --version) | sha256sum | cut -c1-12)
  if [ ! -f "$tools/ready" ]; then
    install_packages python3-venv
    echo "Installing with pip into $tools: $(xargs <"$1")" >&2
    python3 -m venv --clear "$tools"
    "$tools/bin/pip" install --quiet --disable-pip-version-check --requirement "$1"
    touch "$tools/ready"
  fi
  PATH=$tools/bin:$PATH
}
