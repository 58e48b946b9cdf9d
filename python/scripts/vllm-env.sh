#!/usr/bin/env bash
# vllm-env.sh DIR: installs vLLM into a virtual environment that borrows the CPU build of PyTorch
# from the python on the path. vLLM's GPU libraries, several gigabytes, are left out.
set -euo pipefail
python -m venv --system-site-packages "$1"
pip=("$1/bin/python" -m pip install --quiet --no-compile --no-warn-conflicts)
"${pip[@]}" --no-deps vllm==0.36.0
sed -n 's/^Requires-Dist: //p' "$1"/lib/python*/site-packages/vllm-*.dist-info/METADATA |
  grep -Eiv '^torch|extra ==|nvidia|pynv|nvtx|flashinfer|tilelang|kernels|tokenspeed|fastsafetensors|instanttensor' \
    >"$1/requirements.txt"
"${pip[@]}" --requirement "$1/requirements.txt"
touch "$1/ready"
