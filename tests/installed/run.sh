#!/usr/bin/env bash
# Installs a built lanefold in a temporary folder, checks what it exports, then builds and runs
# examples/cpp against it.
#
# Usage: tests/installed/run.sh BUILD_DIR [CMAKE_ARGUMENTS, such as -DEXAMPLES_CUDA=ON]
set -euo pipefail

build=$(realpath "${1:?usage: run.sh BUILD_DIR [CMAKE_ARGUMENTS]}")
shift
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }

# The docs quote commands from below, so this folder looks as a reader's checkout does.
cd "$work"
ln -s "$root/examples" examples
PREFIX=$work/prefix

# It is moved before use, so that any path which names the original prefix fails.
cmake --install "$build" --prefix "$work/original" >/dev/null
mv "$work/original" "$PREFIX"
[[ -d $PREFIX/lib ]] || ln -s "$(cached CMAKE_INSTALL_LIBDIR)" "$PREFIX/lib"
"$root/tests/installed/exports.sh" "$PREFIX/lib/liblanefold.so" "$PREFIX/include/lanefold" \
  "$(cached CMAKE_PROJECT_VERSION)"

# The cache keeps these settings for the plain commands that follow.
cmake -S examples/cpp -B build/examples -G "$(cached CMAKE_GENERATOR)" --log-level=WARNING \
  -DCMAKE_PREFIX_PATH="$PREFIX" \
  -DCMAKE_CXX_COMPILER="$(cached CMAKE_CXX_COMPILER)" \
  -DCMAKE_CXX_FLAGS="$(cached CMAKE_CXX_FLAGS) -Wall -Wextra" "$@"
cmake -S examples/cpp -B build/examples -DCMAKE_PREFIX_PATH="$PREFIX"
cmake --build build/examples
ctest --test-dir build/examples --verbose --no-tests=error

if ! command -v pkg-config >/dev/null; then
  echo "The C examples were not built: pkg-config is not installed."
  exit 77
fi
# pkg-config quotes its output for the shell.
eval "flags=($(PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig pkg-config --cflags --libs lanefold))"
for example in examples/cpp/*.c; do
  "${CC:-cc}" -std=c99 -pedantic -Wall -Wextra -Werror "$example" "${flags[@]}" \
    -Wl,-rpath,"$PREFIX/lib" -o example
  ./example
done

# The usual way to call pkg-config splits a path that has a space in it.
if [[ $(printf %s "${flags[@]}") != *' '* ]]; then
  export PKG_CONFIG_PATH="$PREFIX/lib/pkgconfig"
  cc -std=c99 examples/cpp/plan_once.c $(pkg-config --cflags --libs lanefold) -Wl,-rpath,"$PREFIX/lib"
  ./a.out
fi
