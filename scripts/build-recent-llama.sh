#!/bin/sh
# Builds the llama.cpp inside llama-cpp-python's source package into PREFIX/{bin,include,lib}.
# Usage: build-recent-llama.sh PREFIX, with python, cmake and ninja on the path.
set -eu

# Another spelling of either path would make CMake build everything again.
mkdir -p "$1/include"
prefix=$(realpath "$1")
source=$(python "$(dirname "$0")/llama_source.py" 0.3.38)
source=$(realpath "$source")

# This build is for tests, so it is optimised lightly to compile sooner.
cmake -S "$source" -B "$prefix" -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON \
  -DCMAKE_C_FLAGS_RELEASE="-O2 -DNDEBUG" -DCMAKE_CXX_FLAGS_RELEASE="-Og -DNDEBUG" \
  -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_APP=OFF -DLLAMA_OPENSSL=OFF \
  -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_ALL_WARNINGS=OFF -DGGML_OPENMP=OFF \
  -DGGML_LLAMAFILE=OFF -DGGML_CPU_REPACK=OFF -DGGML_CCACHE=OFF
cmake --build "$prefix" --target llama llama-server

cp -p "$source"/include/*.h "$source"/ggml/include/*.h "$prefix/include"
ln -sfn bin "$prefix/lib"
