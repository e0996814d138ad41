#!/usr/bin/env bash
# Installs a built lanefold in a temporary folder, then builds and runs examples/cpp against it.
#
# Usage: tests/installed/run.sh BUILD_DIR [CMAKE_ARGUMENTS, such as -DEXAMPLES_CUDA=ON]
set -euo pipefail

build=${1:?usage: run.sh BUILD_DIR [CMAKE_ARGUMENTS]}
shift
examples=$(cd "$(dirname "${BASH_SOURCE[0]}")/../../examples/cpp" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }

# It is moved before use, so that any path which names the original prefix fails.
cmake --install "$build" --prefix "$work/original" >/dev/null
mv "$work/original" "$work/prefix"
libraries=$work/prefix/$(cached CMAKE_INSTALL_LIBDIR)

cmake -S "$examples" -B "$work/build" -G "$(cached CMAKE_GENERATOR)" --log-level=WARNING \
  -DCMAKE_PREFIX_PATH="$work/prefix" \
  -DCMAKE_CXX_COMPILER="$(cached CMAKE_CXX_COMPILER)" \
  -DCMAKE_CXX_FLAGS="$(cached CMAKE_CXX_FLAGS) -Wall -Wextra" "$@"
cmake --build "$work/build"
ctest --test-dir "$work/build" --verbose --no-tests=error

if ! command -v pkg-config >/dev/null; then
  echo "The C example was not built: pkg-config is not installed."
  exit 77
fi
# pkg-config quotes its output for the shell.
eval "flags=($(PKG_CONFIG_PATH=$libraries/pkgconfig pkg-config --cflags --libs lanefold))"
"${CC:-cc}" -std=c99 -pedantic -Wall -Wextra -Werror "$examples/plan_once.c" "${flags[@]}" \
  -Wl,-rpath,"$libraries" -o "$work/plan_once"
"$work/plan_once"
