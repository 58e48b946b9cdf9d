#!/usr/bin/env bash
# setup-env.sh PREFIX FILE.yml...: installs the files' packages with micromamba, mamba or conda.
# Where scripts/pins has a list for a file and this platform, every package is pinned by its hash.
set -euo pipefail
cd "$(dirname "$0")/.."

# The hashes are those of the archives of micromamba 2.9.0.
case "$(uname -s)-$(uname -m)" in
  Linux-x86_64)
    platform=linux-64 hash=8761c382127e6363bd9e0a2451aa3ef90d071a79133f736e2f759a3bf13040dd ;;
  Linux-aarch64)
    platform=linux-aarch64 hash=e705ffeed90ce0659eb546e4b1e1028c9eaf0bc9cc854867b19ac5ce0ba5852f ;;
  Darwin-x86_64) platform=osx-64 hash= ;;
  Darwin-arm64) platform=osx-arm64 hash= ;;
  *) platform= ;;
esac

fetch_micromamba() {
  if [ -z "$platform" ]; then
    echo "No micromamba for $(uname -sm): install conda or mamba first." >&2
    exit 2
  fi
  local releases=https://github.com/mamba-org/micromamba-releases/releases/download
  local archive=$1/micromamba.tar.bz2
  mkdir -p "$1"
  curl --fail --location --progress-bar --output "$archive" \
    "$releases/2.9.0-0/micromamba-$platform.tar.bz2"
  [ -z "$hash" ] || echo "$hash  $archive" | sha256sum --check --quiet
  tar -xjf "$archive" -C "$1" bin/micromamba
}

if ! manager=$(command -v micromamba || command -v mamba || command -v conda); then
  export MAMBA_ROOT_PREFIX=$PWD/.cache/micromamba
  manager=$MAMBA_ROOT_PREFIX/bin/micromamba
  [ -x "$manager" ] || fetch_micromamba "$MAMBA_ROOT_PREFIX"
fi

mkdir -p "$(dirname "$1")"
if [ -d "$1/conda-meta" ]; then
  action=install prefix=$(cd "$1" && pwd -P)
else
  action=create prefix=$(cd "$(dirname "$1")" && pwd -P)/$(basename "$1")
fi
shift

# Only micromamba can merge several YAML files, so their packages are passed as arguments.
specs=()
for file in "$@"; do
  pins=scripts/pins/$platform/${file%.yml}.txt
  while read -r spec _; do specs+=("$spec"); done < <(
    sed -n '/^dependencies:/,$s/^  - //p' "$file"
    [ ! -f "$pins" ] || cat "$pins")
done
"$manager" "$action" --yes --prefix "$prefix" --override-channels --channel conda-forge "${specs[@]}"
