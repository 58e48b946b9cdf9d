#!/usr/bin/env bash
# fetch-aarch64.sh DIR: unpacks Debian's arm64 builds of what the library and its tests need.
# It keeps package lists of its own, so the system stays as it is.
set -euo pipefail
if ! command -v aarch64-linux-gnu-g++ >/dev/null || ! command -v qemu-aarch64 >/dev/null; then
  echo "Install g++-aarch64-linux-gnu and qemu-user first." >&2
  exit 2
fi
mkdir -p "$1"
root=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
mkdir -p lists/partial
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::Cache="$work"
  -o Dir::State::Lists="$work/lists" -o Dir::State::status=/dev/null -o APT::Sandbox::User="$(id -un)")
"${apt[@]}" update
"${apt[@]}" download libhwy-dev libhwy1 nlohmann-json3-dev libgtest-dev libgmock-dev \
  libyaml-cpp-dev libyaml-cpp0.7 \
  libboost1.74-dev libboost-context1.74-dev libboost-context1.74.0
for package in *.deb; do dpkg-deb --extract "$package" "$root"; done
