"""The memory and the controls of tests/emulator, in a package that was built with it."""

import ctypes
import functools
import weakref

from devices import host_bytes

from lanefold import _native

FORWARD, REVERSE, SHUFFLED = range(3)


class Controls(ctypes.Structure):
    """tests/emulator/controls.h says what each does."""

    _fields_ = (
        ("multiprocessors", ctypes.c_int64),
        ("shared_bytes_per_multiprocessor", ctypes.c_int64),
        ("l2_bytes", ctypes.c_int64),
        ("order", ctypes.c_int64),
        ("seed", ctypes.c_uint64),
        ("most_blocks", ctypes.c_int64),
        ("skipped_file", ctypes.c_char_p),
        ("skipped_line", ctypes.c_int64),
        ("skipping_threads", ctypes.c_int64),
        ("votes_carried", ctypes.c_int64),
        ("capturing", ctypes.c_int64),
    )


def is_loaded():
    return hasattr(ctypes.CDLL(_native.__file__), "lanefold_emulator_controls")


@functools.cache
def _library():
    library = ctypes.CDLL(_native.__file__)
    library.lanefold_emulator_controls.restype = ctypes.POINTER(Controls)
    library.lanefold_emulator_allocate.restype = ctypes.c_void_p
    library.lanefold_emulator_allocate.argtypes = [ctypes.c_int64]
    library.lanefold_emulator_release.argtypes = [ctypes.c_void_p]
    return library


def controls():
    return _library().lanefold_emulator_controls()


class Memory:
    """Ends where its tensor ends, so that AddressSanitizer reports any overrun."""

    def __init__(self, size, content=None, skew=0):
        start = _library().lanefold_emulator_allocate(min(size + skew, 2**62))
        if start is None:
            raise MemoryError
        weakref.finalize(self, _library().lanefold_emulator_release, start)
        self.address, self._size = start + skew, size
        if content is not None:
            self.read()[...] = content

    def read(self):
        return host_bytes(self.address, self._size)
