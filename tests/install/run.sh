#!/usr/bin/env bash
# run.sh DIR: builds the library alone against the system's Highway (1.0.3 on Debian 12), installs
# it, and runs an example that is built through the CMake package and through pkg-config.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1"
cd "$1"
rm -rf prefix outside

cmake --fresh -G Ninja -S "$root" -B library -DTOKENDRAW_CUDA=OFF -DCMAKE_INSTALL_LIBDIR=lib \
  -DCMAKE_IGNORE_PREFIX_PATH="$root/.env;$(cd "$root/.env" && pwd -P)" \
  -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
if grep '^hwy_DIR.*/\.env/' library/CMakeCache.txt; then
  echo "CMake took Highway from .env, not from the system." >&2
  exit 1
fi
cmake --build library
cmake --install library --prefix "$PWD/prefix"

cmake -G Ninja -S "$root/tests/install" -B outside -DCMAKE_PREFIX_PATH="$PWD/prefix"
cmake --build outside
read -ra flags <<<"$(PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --cflags --libs tokendraw)"
"${CXX:-c++}" -std=c++20 "$root/examples/quick_start.cpp" "${flags[@]}" \
  -Wl,-rpath,"$PWD/prefix/lib" -o outside/with-pkg-config

for program in outside/outside outside/with-pkg-config; do
  "$program" | diff "$root/examples/quick_start.out" -
done
echo "The installed library works through CMake and pkg-config."
