#!/usr/bin/env bash
# run.sh BUILD NAME [libFuzzer options]: runs one fuzzer from its seeds. An input that fails is left
# in BUILD, and `BUILD/bin/fuzz-NAME FILE` runs it again.
set -euo pipefail
build=$1 name=$2
shift 2
found=$(mktemp -d)
trap 'rm -r "$found"' EXIT
"$build/bin/fuzz-$name" "$found" "$(dirname "$0")/seeds/$name" -dict="$build/fuzz.dict" \
  -artifact_prefix="$build/" -max_len=1024 -timeout=120 -verbosity=0 -print_final_stats=1 "$@"
