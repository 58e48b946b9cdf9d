#!/usr/bin/env bash
# copy-gpu-deps.sh FOLDER  copies what check-gpu.sh needs, so that it can go to another machine.
set -euo pipefail
mkdir -p "$1"
to=$(realpath "$1")
cd "$(dirname "$0")/.."

(cd .env && cp -a --parents include/{hwy,nlohmann,gtest,gmock,yaml-cpp,eigen3/Eigen,xxhash.h} \
  lib/cmake/{hwy,GTest,yaml-cpp} lib/libyaml-cpp.a \
  share/cmake/nlohmann_json lib/lib{hwy,gtest,gmock}*.so* lib/libstdc++.so.6* "$to")
(cd .cache/flashinfer && cp -a --parents flashinfer/data/{include,cccl} "$to")
cp .cache/logits/{xlm-roberta.npy,history.json} "$to"
