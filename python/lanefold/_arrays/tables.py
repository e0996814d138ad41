"""Values that NumPy would read as Python objects: data frames, and mistakes that need naming."""

from numbers import Number
from typing import Any

import numpy as np


def is_frame(value: Any) -> bool:
    """A pandas DataFrame or Series, or a library's that copies them."""
    return hasattr(value, "to_numpy") and hasattr(value, "isna")


def has_one_plain_dtype(frame: Any) -> bool:
    first, *others = set(frame.dtypes if frame.ndim == 2 else [frame.dtype]) or [None]
    return not others and isinstance(first, np.dtype) and first.kind in "biufc"


def _number_dtype(op: str, name: str, column: Any, dtype: Any) -> np.dtype[Any]:
    # Categorical, nullable and sparse columns name the dtype of their values.
    values = dtype.categories.dtype if hasattr(dtype, "categories") else dtype
    plain = getattr(values, "numpy_dtype", getattr(values, "subtype", values))
    if getattr(values, "kind", "O") not in "biufc" or not isinstance(plain, np.dtype):
        raise TypeError(
            f"{op}: column {column!r} of {name} must hold numbers, got {dtype}; "
            "drop it, or encode it as numbers"
        )
    return plain


def frame_values(op: str, name: str, frame: Any) -> Any:
    """Its numbers in their common dtype. A missing one is NaN."""
    columns = (
        frame.dtypes.items() if frame.ndim == 2 else [(getattr(frame, "name", 0), frame.dtype)]
    )
    dtypes = {_number_dtype(op, name, column, dtype) for column, dtype in columns}
    common = np.result_type(*dtypes or [float])
    if not np.any(np.asarray(frame.isna())):
        return frame.to_numpy(common)
    return frame.to_numpy(common if common.kind in "fc" else float, na_value=np.nan)


def refuse_sparse(op: str, name: str, value: Any) -> None:
    if hasattr(value, "todense"):
        method = "toarray" if hasattr(value, "toarray") else "todense"
        raise TypeError(
            f"{op}: {name} must be dense, got a sparse {type(value).__name__}; "
            f"pass {name}.{method}()"
        )


def objects_error(op: str, name: str, value: Any, objects: Any) -> TypeError:
    """`objects` is what NumPy made of `value`."""
    start = f"{op}: {name} must be an array of numbers, got "
    if objects.ndim == 0 and not isinstance(value, np.ndarray):
        got = "None" if value is None else f"a {type(value).__name__}"
        return TypeError(f"{start}{got}; pass an array, or a list of numbers")
    for item in objects.flat:
        if not isinstance(item, (Number, np.bool_)):
            return TypeError(f"{start}one that holds {item!r}; write a missing value as NaN")
    return TypeError(f"{start}one of Python objects; convert it with np.asarray({name}, float)")
