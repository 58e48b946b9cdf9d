#!/usr/bin/env bash
# check-ggml-cuda.sh [DEVICE]
# Builds llama.cpp with ggml's CUDA back end, and tokendraw against it. On that device (CUDA0) it
# then runs the graph's tests and both audits, and times the graph beside llama.cpp's own.
# With BUILD_ONLY=1 it stops after the builds, which need nvcc and no GPU; CUDAARCHS then names the
# GPU, such as 90.
set -euo pipefail
device=${1:-CUDA0}
cd "$(dirname "$0")/.."
llama=$PWD/.cache/llama-cpp-cuda
build=build-gpu/ggml

make env .cache/logits/history.json
# The samplers' graphs need no attention kernels, which are much of ggml's time to compile.
[ -e "$llama/bin/llama-server" ] || PATH=$PWD/.env/bin:$PATH scripts/build-llama.sh "$llama" \
  -DGGML_CUDA=ON -DGGML_CUDA_FA=OFF -DGGML_NATIVE=OFF -DCMAKE_CUDA_ARCHITECTURES="${CUDAARCHS:-native}"
make build BUILD=$build LLAMA_PREFIX="$llama" CMAKE_ARGS=-DTOKENDRAW_CUDA=OFF \
  TARGET='test-llama-adapter tokendraw-cli tokendraw-bench'
[ -z "${BUILD_ONLY:-}" ] || exit 0

TOKENDRAW_TEST_DEVICE=$device $build/bin/test-llama-adapter --gtest_brief=1 --gtest_filter='Graph.*'
$build/bin/tokendraw audit tokendraw --device "$device"
# Status 1 says that llama.cpp's graphs differ from its own CPU code, which is no fault of ours.
$build/bin/tokendraw audit llama.cpp --device "$device" || [ $? -eq 1 ]
$build/bin/tokendraw-bench "graph/$device"
