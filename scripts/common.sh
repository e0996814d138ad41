# Shared by ./dev and the scripts that it calls.

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'dev: %s\n' "$*" >&2
  exit 1
}

has_card() { [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]; }

has_nvcc() { command -v nvcc >/dev/null || [[ -x ${CUDA_HOME:-/nonexistent}/bin/nvcc ]]; }

find_conda() { command -v micromamba || command -v mamba || command -v conda || true; }
