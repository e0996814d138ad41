"""Hand-made DLPack capsules, which can claim any address, strides and device."""

import ctypes
import math
import re
from dataclasses import dataclass, field

import numpy as np

_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5, "bool": 6}
_CUDA = 2
_NAME = b"dltensor"


class _Managed(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
    )


_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_content = ctypes.PYFUNCTYPE(ctypes.POINTER(_Managed), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _code_and_bits(dtype):
    kind, bits = re.fullmatch(r"(\D+)(\d*)", dtype).groups()
    return _CODES[kind], int(bits or 8)


@dataclass(eq=False)
class Tensor:
    """Strides count elements. It must outlive its capsules."""

    address: int
    shape: tuple
    strides: tuple
    dtype: str
    _kept: list = field(default_factory=list)

    @classmethod
    def contiguous(cls, shape, dtype):
        return cls(0, shape, tuple(math.prod(shape[a + 1 :]) for a in range(len(shape))), dtype)

    @classmethod
    def of(cls, operand):
        """Describe a NumPy array or a capsule."""
        if isinstance(operand, np.ndarray):
            strides = tuple(stride // operand.itemsize for stride in operand.strides)
            return cls(operand.ctypes.data, operand.shape, strides, operand.dtype.name, [operand])
        raw = _content(operand, _NAME).contents
        kind = next(name for name, code in _CODES.items() if code == raw.code)
        dtype = kind if kind == "bool" else f"{kind}{raw.bits}"
        shape = tuple(raw.shape[: raw.ndim])
        strides = raw.strides[: raw.ndim] if raw.strides else cls.contiguous(shape, dtype).strides
        return cls(raw.data + raw.byte_offset, shape, tuple(strides), dtype, [operand])

    @property
    def itemsize(self):
        return _code_and_bits(self.dtype)[1] // 8

    @property
    def count(self):
        return math.prod(self.shape)

    def bounds(self):
        """The first byte, and the one after the last."""
        size = self.itemsize
        reach = [(n - 1) * s * size for n, s in zip(self.shape, self.strides, strict=True)]
        low, high = sum(r for r in reach if r < 0), sum(r for r in reach if r > 0)
        return self.address + low, self.address + high + size

    def on_cuda(self, address, device=0):
        """A capsule that says the tensor lies at `address` on a CUDA device."""
        rank = len(self.shape)
        dims = [(ctypes.c_int64 * rank)(*values) for values in (self.shape, self.strides)]
        managed = _Managed(address, _CUDA, device, rank, *_code_and_bits(self.dtype), 1, *dims)
        self._kept.append((managed, dims))
        return _new_capsule(ctypes.addressof(managed), _NAME, None)
