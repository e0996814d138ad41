"""Every dtype as a NumPy dtype, and values to fill arrays with."""

import ml_dtypes
import numpy as np
import oracle

# NumPy has no complex32, so it is held as two halves and `bridge` passes it on as a tensor.
COMPLEX32 = np.dtype([("real", np.float16), ("imag", np.float16)])

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
PART_OF = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}
COMPLEXES = list(PART_OF)
ALL_DTYPES = [*FLOATS, *COMPLEXES, *INTEGERS, "bool"]


def dtype_named(name):
    return COMPLEX32 if name == "complex32" else np.dtype(name)


def name_of(dtype):
    return "complex32" if dtype == COMPLEX32 else dtype.name


def is_complex(x):
    return name_of(x.dtype) in COMPLEXES


def parts(z):
    return (z["real"], z["imag"]) if z.dtype == COMPLEX32 else (z.real, z.imag)


def from_parts(real, imag, name):
    """Join without arithmetic, which would turn infinities into NaN."""
    z = np.empty(np.shape(real), dtype_named(name))
    for part, value in zip(parts(z), (real, imag), strict=True):
        part[...] = value
    return z


def bits_of(x):
    return x.view(f"u{x.dtype.itemsize}")


def random_bits(rng, shape, name):
    dtype = dtype_named(name)
    count = int(np.prod(shape))
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).reshape(shape).copy()


def random_values(rng, shape, name):
    """Normal deviates, or integers from the whole range, so that arithmetic on them wraps."""
    if name in INTEGERS:
        return random_bits(rng, shape, name)
    if name in COMPLEXES:
        return from_parts(*rng.standard_normal((2, *shape)), name)
    x = rng.standard_normal(shape)
    return np.asarray(x > 0) if name == "bool" else x.astype(name)


def every_pattern(name):
    return np.arange(2**16, dtype=np.uint16).view(name)


@np.errstate(all="ignore")
def special_values(name):
    """The ends of the range, where squares leave it, and their neighbours, with both signs."""
    info = ml_dtypes.finfo(name)
    tiny, normal, largest = map(float, (info.smallest_subnormal, info.smallest_normal, info.max))
    edges = [2 * tiny, normal, 1, largest / 2, largest / 2**0.5, largest]
    edges += [v**0.5 for v in (tiny, normal, largest, largest / 2, float(info.eps))]
    middle = bits_of(np.array(edges).astype(name))
    around = np.concatenate([middle - 1, middle, middle + 1]).view(name)
    positive = np.concatenate([around, np.array([0, 3, 4, np.nan]).astype(name)])
    return np.concatenate([positive, -positive])


def assert_same_values(got, want, label=""):
    """`oracle.assert_same_bits` for every dtype."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape), label
    if got.tobytes() == want.tobytes():  # Much faster than telling NaNs apart.
        return
    pairs = zip(parts(got), parts(want), strict=True) if is_complex(got) else [(got, want)]
    for a, b in pairs:
        oracle.assert_same_bits(a, b, label)
