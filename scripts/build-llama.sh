#!/bin/sh
# build-llama.sh PREFIX [CMAKE_OPTION...]: builds the pinned llama.cpp in PREFIX-build, and installs
# it into PREFIX. It needs python, cmake and ninja on the path.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)

# Another spelling of either path would make CMake build everything again.
mkdir -p "$1"
prefix=$(realpath "$1")
shift
source=$(python "$root/scripts/llama_source.py")
source=$(realpath "$source")

echo "Building llama.cpp. This takes some minutes, once." >&2
# The source is no git checkout, and git would say so in errors.
cmake --fresh --log-level=ERROR -G Ninja -S "$root/cmake/llama-cpp" -B "$prefix-build" \
  -DGIT_EXECUTABLE=false -DSOURCE="$source" -DCMAKE_INSTALL_PREFIX="$prefix" "$@"
cmake --build "$prefix-build"
cmake --install "$prefix-build" --component prefix >/dev/null
