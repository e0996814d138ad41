"""Values that NumPy would read as Python objects: data frames, and mistakes that need naming."""

import reprlib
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
    """The frame's numbers in their common dtype. A missing number is NaN."""
    frame = frame.infer_objects() if hasattr(frame, "infer_objects") else frame
    columns = (
        frame.dtypes.items() if frame.ndim == 2 else [(getattr(frame, "name", 0), frame.dtype)]
    )
    dtypes = {_number_dtype(op, name, column, dtype) for column, dtype in columns}
    common = np.result_type(*dtypes or [float])
    if not np.any(np.asarray(frame.isna())):
        return frame.to_numpy(common)
    return frame.to_numpy(common if common.kind in "fc" else float, na_value=np.nan)


def columns_of(value: Any) -> tuple[str, ...]:
    """The labels of a data frame's columns. Anything else has none."""
    if not hasattr(type(value), "columns") or not hasattr(value, "to_numpy"):
        return ()
    return tuple(map(str, list(value.columns)))


def entries_of(value: Any) -> tuple[str, ...]:
    """The labels of a series that has a value for each column."""
    return tuple(map(str, value.index)) if is_frame(value) and value.ndim == 1 else ()


def labels_of(value: Any) -> tuple[str, ...]:
    """For a metric's values, which may be a frame or a series."""
    return columns_of(value) or entries_of(value)


def refuse_other_order(op: str, labelled: dict[str, tuple[str, ...]]) -> None:
    """Columns are matched by place, which cannot be meant if their labels say otherwise."""
    seen: dict[frozenset[str], str] = {}
    for name, labels in labelled.items():
        first = seen.setdefault(frozenset(labels), name)
        if labels != labelled[first] and sorted(labels) == sorted(labelled[first]):
            raise ValueError(
                f"{op}: {first} and {name} have the same column labels in another order, "
                f"{reprlib.repr(labelled[first])} and {reprlib.repr(labels)}; select the columns "
                "of one by the labels of the other"
            )


def as_numbers(array: Any) -> Any:
    """An array of objects that are all numbers becomes what a list of them would."""
    if array.dtype.kind != "O" or not all(isinstance(x, (Number, np.bool_)) for x in array.flat):
        return array
    return np.array(array.ravel().tolist()).reshape(array.shape)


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
