#!/usr/bin/env bash
# Fails unless an installed library has a versioned SONAME, and exports the names that its headers
# mark for export and no others.
#
# Usage: tests/installed/exports.sh LIBRARY HEADER_FOLDER VERSION
set -euo pipefail
export LC_ALL=C

library=${1:?usage: exports.sh LIBRARY HEADER_FOLDER VERSION}
headers=${2:?}
version=${3:?}

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

soname=$(readelf --dynamic "$library" | sed -n 's/.*(SONAME).*\[\(.*\)\]/\1/p')
[[ $soname == "liblanefold.so.${version%.*}" ]] || fail "Version $version has the SONAME '$soname'."
[[ $(dirname "$library")/$soname -ef $library ]] || fail "$soname is not installed."

# A member counts as its class. A symbol from outside lanefold keeps its full name, so it differs.
exported=$(nm --dynamic --defined-only --demangle "$library" | cut -d ' ' -f 3- |
  sed -E 's/^(typeinfo name|typeinfo|vtable) for //
          s/^lanefold::(ops::|detail::|metrics::)?(\w+)(::(~?\w+|operator\W+))?(\[abi:\w+\])?(\(.*)?$/\2/' |
  sort -u)
declared=$(find "$headers" -name '*.h' -exec sed -En '
    s/^(class|struct) LANEFOLD_API (\w+).*/\2/p
    s/^(LANEFOLD_API|LF_API) [^(]*\b(\w+)\(.*/\2/p' {} + | sort -u)

extra=$(comm -23 <(echo "$exported") <(echo "$declared"))
missing=$(comm -13 <(echo "$exported") <(echo "$declared"))
[[ -z $extra ]] || fail "Exported, but not declared in the headers:" "$extra"
[[ -z $missing ]] || fail "Declared in the headers, but not exported:" "$missing"
echo "$soname exports the $(wc -l <<<"$declared") names that its headers declare, and no others."
