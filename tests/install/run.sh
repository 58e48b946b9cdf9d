#!/usr/bin/env bash
# run.sh DIR: builds the library alone against the system's Highway (1.0.3 on Debian 12), installs
# it, and runs an example that is built through the CMake package and through pkg-config. It does so
# for the shared library and then for the archive.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1"
cd "$1"

# check FILES [OPTION...]: FILES are the libraries that must be installed.
check() {
  rm -rf prefix outside

  cmake --fresh -G Ninja -S "$root" -B library -DTOKENDRAW_CUDA=OFF -DCMAKE_INSTALL_LIBDIR=lib \
    -DCMAKE_IGNORE_PREFIX_PATH="$root/.env;$(cd "$root/.env" && pwd -P)" \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "${@:2}"
  if grep '^hwy_DIR.*/\.env/' library/CMakeCache.txt; then
    echo "CMake took Highway from .env, not from the system." >&2
    exit 1
  fi
  cmake --build library
  cmake --install library --prefix "$PWD/prefix"
  [ "$(cd prefix/lib && echo libtokendraw.*)" = "$1" ]

  cmake -G Ninja -S "$root/tests/install" -B outside -DCMAKE_PREFIX_PATH="$PWD/prefix"
  cmake --build outside
  read -ra flags <<<"$(PKG_CONFIG_PATH=prefix/lib/pkgconfig pkg-config --cflags --libs tokendraw)"
  "${CXX:-c++}" -std=c++20 "$root/examples/quick_start.cpp" "${flags[@]}" \
    -Wl,-rpath,"$PWD/prefix/lib" -o outside/with-pkg-config

  for program in outside/outside outside/with-pkg-config; do
    "$program" | diff "$root/examples/quick_start.out" -
  done
}

version=$(sed -n 's/^#define TOKENDRAW_VERSION_[A-Z]\{5\} //p' "$root/include/tokendraw/version.h" | paste -sd.)
check "libtokendraw.so libtokendraw.so.0 libtokendraw.so.$version"
readelf -d outside/outside | grep -F '[libtokendraw.so.0]'
check libtokendraw.a -DBUILD_SHARED_LIBS=OFF
echo "The installed library works through CMake and pkg-config."

# curl refuses this proxy before it opens any connection, so Highway cannot be fetched.
if https_proxy=unknown://proxy no_proxy= NO_PROXY= cmake --fresh -G Ninja -S "$root" -B offline \
  -DTOKENDRAW_CUDA=OFF -DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON >offline.log 2>&1; then
  echo "CMake went on without Highway." >&2
  exit 1
fi
grep -o libhwy-dev offline.log
