#!/usr/bin/env bash
# Installs environment.yml into .env with micromamba, mamba or conda.
set -euo pipefail
cd "$(dirname "$0")/.."

fetch_micromamba() {
  local platform
  case "$(uname -s)-$(uname -m)" in
    Linux-x86_64) platform=linux-64 ;;
    Linux-aarch64) platform=linux-aarch64 ;;
    Darwin-x86_64) platform=osx-64 ;;
    Darwin-arm64) platform=osx-arm64 ;;
    *) echo "No micromamba for $(uname -sm): install conda or mamba first." >&2; exit 2 ;;
  esac
  mkdir -p "$(dirname "$1")"
  curl --fail --location --progress-bar --output "$1.part" \
    "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform"
  chmod +x "$1.part"
  mv "$1.part" "$1"
}

if ! manager=$(command -v micromamba || command -v mamba || command -v conda); then
  export MAMBA_ROOT_PREFIX=$PWD/.cache/micromamba
  manager=$MAMBA_ROOT_PREFIX/bin/micromamba
  [ -x "$manager" ] || fetch_micromamba "$manager"
fi

export CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true
if [ ! -d .env/conda-meta ]; then
  "$manager" env create --prefix "$PWD/.env" --file environment.yml
elif [ "${manager##*/}" = micromamba ]; then
  "$manager" install --prefix "$(cd .env && pwd -P)" --file environment.yml
else
  "$manager" env update --prefix "$PWD/.env" --file environment.yml
fi
