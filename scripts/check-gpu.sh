#!/usr/bin/env bash
# check-gpu.sh DEPS [benchmark options]
# Builds the CUDA back end, holds it to the CPU on this machine's GPU, runs compute-sanitizer, and
# prints the benchmark. It needs CMake, nvcc and the folder that `make gpu-deps` fills; no network.
set -euo pipefail
deps=$(realpath "$1")
shift
cd "$(dirname "$0")/.."
build=build-gpu

cmake -B $build -DCMAKE_PREFIX_PATH="$deps" -DCMAKE_CUDA_ARCHITECTURES=native \
  -DTOKENDRAW_CUDA=ON -DTOKENDRAW_TESTS=ON -DTOKENDRAW_EMULATOR=OFF -DTOKENDRAW_BENCH_CUDA=ON \
  -DTOKENDRAW_BENCH_CUDA_ARCHITECTURES=native -DTOKENDRAW_FLASHINFER="$deps"
cmake --build $build -j "$(getconf _NPROCESSORS_ONLN)" --target test-cuda-gpu tokendraw-bench-cuda

$build/bin/test-cuda-gpu --gtest_brief=1
# sanitize TOOL FILTER...  runs a few cases of each filter's tests, side by side.
sanitize() {
  printf '%s\n' "${@:2}" | TOKENDRAW_EFFORT=0.02 xargs -P 0 -I {} \
    compute-sanitizer --tool "$1" --error-exitcode 1 $build/bin/test-cuda-gpu --gtest_brief=1 --gtest_filter={}
}
sanitize memcheck 'Cuda/*' '-Cuda/*'
sanitize synccheck 'Cuda/*' '-Cuda/*'
# It is thirty times slower than the others, so it gets the tests that mix every stage and route.
sanitize racecheck 'Routes.Draws*' 'Routes.Finds*' 'Routes.Wide*' 'Routes.Tail*' \
  'DeviceSampler.Sequences*' 'DeviceDrafts.Ragged*'
$build/bin/tokendraw-bench-cuda --logits "$deps/xlm-roberta.npy" --history "$deps/history.json" "$@"
