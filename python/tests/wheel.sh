#!/usr/bin/env bash
# wheel.sh DIR: makes the source package, builds a wheel from it against the system's Highway, and
# samples with that wheel in a clean environment.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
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
  -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER="$ccache"
rm -rf source
clean/bin/python -m pip install --quiet --no-compile tokendraw-*.whl

clean/bin/python -I - <<'PYTHON'
from pathlib import Path

import tokendraw

assert tokendraw.Sampler(3, top_k=1).sample([0.0, 2.0, 1.0]) == 1
package = Path(tokendraw.__file__).parent
assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
loaded = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
outside = [path for path in loaded if "hwy" in path and Path(path).parent != package.resolve()]
assert not outside, outside
PYTHON
echo "The wheel works in a clean environment."
