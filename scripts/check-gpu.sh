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
  -DTOKENDRAW_CUDA=ON -DTOKENDRAW_TESTS=ON -DTOKENDRAW_BENCH_CUDA=ON \
  -DTOKENDRAW_BENCH_CUDA_ARCHITECTURES=native -DTOKENDRAW_FLASHINFER="$deps"
cmake --build $build -j "$(getconf _NPROCESSORS_ONLN)" --target test-cuda-gpu tokendraw-bench-cuda

$build/bin/test-cuda-gpu --gtest_brief=1
for tool in memcheck racecheck synccheck; do
  TOKENDRAW_EFFORT=0.02 compute-sanitizer --tool $tool --error-exitcode 1 \
    $build/bin/test-cuda-gpu --gtest_brief=1
done
$build/bin/tokendraw-bench-cuda --logits "$deps/xlm-roberta.npy" --history "$deps/history.json" "$@"
