#!/usr/bin/env bash
# lint.sh BUILD [PATTERN...]  checks all code; patterns narrow the files that clang-tidy reads.
# lint.sh --format            rewrites all code in the project's format.
set -euo pipefail
cd "$(dirname "$0")/.."

files() {
  git ls-files -z --cached --others --exclude-standard -- "$@" |
    while IFS= read -rd '' file; do [ ! -e "$file" ] || printf '%s\0' "$file"; done
}
native=('*.h' '*.hpp' '*.c' '*.cpp' '*.cu' '*.cuh')

if [ "$1" = --format ]; then
  files "${native[@]}" | xargs -0 clang-format -i
  exec ruff format
fi
build=$1
shift

# Prints the includes that break the layers of docs/architecture.md, and fails if there are any.
check_layers() {
  local layers=(numeric sequence stages plan head engine request backend api) found=0
  includes() { git grep --untracked -nE "^#include [\"<](\.\./)*(src/)?($1)/" -- "${@:2}"; }
  joined() { (IFS='|' && echo "$*"); }
  for i in "${!layers[@]}"; do
    above=$(joined "${layers[@]:i+1}" emulator reference tools integrations)
    ! includes "$above" "src/${layers[i]}" || found=1
  done
  ! includes "$(joined "${layers[@]}")" include integrations tools python examples reference || found=1
  [ $found = 0 ] || echo 'Each include above reaches into a layer that its file may not use.' >&2
  return $found
}

status=0
check_layers || status=1
files "${native[@]}" | xargs -0 clang-format --dry-run --Werror || status=1
ruff format --check || status=1
ruff check || status=1
mypy || status=1
actionlint .github/workflows/*.yml || status=1
# nvcc's command lines are not clang's, so .cu files are held to nvcc's own warnings instead.
# -Werror would override the warnings that .clang-tidy turns off. nanobind is built from its package.
run-clang-tidy -quiet -hide-progress -p "$build" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-0}" \
  -extra-arg=-Wno-unknown-warning-option -extra-arg=-Wno-ignored-optimization-argument \
  -extra-arg=-Wno-error -source-filter '(?!.*/site-packages/).*\.c(pp)?$' "$@" || status=1
exit $status
