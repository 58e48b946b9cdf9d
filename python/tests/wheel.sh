#!/usr/bin/env bash
# wheel.sh DIR LLAMA_SERVER...: makes the source package, builds a wheel from it against the system's
# Highway, and tries that wheel in a clean environment, with `exec` on each server.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
servers=("${@:2}")
rm -rf "$1"
mkdir -p "$1/source"
cd "$1"

python -m build --sdist --no-isolation --skip-dependency-check --outdir . "$root" >/dev/null
tar -xzf tokendraw-*.tar.gz --strip-components 1 -C source
python -m venv clean
ccache=$(command -v ccache)
PATH=${PATH//"$root/.env/bin:"/}

unset CMAKE_ARGS  # make's options, which scikit-build-core would also take
CCACHE_BASEDIR=$PWD/source clean/bin/python -m pip wheel --quiet --no-deps ./source \
  -Cbuild-dir=build-install/library -Ccmake.define.TOKENDRAW_CUDA=OFF \
  -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER="$ccache" \
  -Ccmake.define.TOKENDRAW_CLI11_INCLUDE_DIR="$root/.env/include" \
  -Ccmake.define.TOKENDRAW_BOOST_INCLUDE_DIR="$root/.env/include" \
  -Ccmake.define.TOKENDRAW_CACHE_DIR="$root/.cache"
rm -rf source

# auditwheel fails where a library is missing, and lists any that it would have to copy in.
"$root/.env/bin/auditwheel" show tokendraw-*.whl | tr '\n' ' ' | tee audit.txt
echo
grep -q 'consistent with the following platform tag: "manylinux_' audit.txt

clean/bin/python -m pip install --quiet --no-compile tokendraw-*.whl
PATH=$PWD/clean/bin:$PATH python -I "$root/python/tests/check_wheel.py" "${servers[@]}"
