"""What a pickled Index holds, which docs/neighbours.md describes. Its structure is built anew."""

import importlib
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np

from lanefold._core.metric import Metric

# Format 2 adds the labels of the columns. An index without any is still written as format 1.
FORMAT = 2


def _checksum(header: str, points: bytes) -> int:
    return zlib.crc32(points, zlib.crc32(header.encode()))


def _described(points: Any) -> tuple[dict[str, Any], bytes]:
    library = type(points).__module__.partition(".")[0]
    dtype = str(points.dtype).removeprefix("torch.")
    if library == "torch":
        flat = points.cpu().reshape(-1).view(importlib.import_module("torch").uint8).numpy()
    else:
        flat = points.get() if library == "cupy" else points
    device = str(points.device) if library == "torch" else None
    fields = {"library": library, "device": device, "dtype": dtype, "shape": list(points.shape)}
    return fields, flat.tobytes()


def state_of(
    points: Any, columns: tuple[str, ...], p: float, root: bool, metric: Any, method: str
) -> dict[str, Any]:
    if isinstance(metric, Metric):
        metric = {
            "description": metric.description,
            "values": [x.tolist() for x in metric.parameters],
            "settings": list(metric.settings),
        }
    fields, data = _described(points)
    if columns:
        fields["columns"] = columns
    header = json.dumps(fields | {"p": p, "root": root, "metric": metric, "method": method})
    return {
        "format": 2 if columns else 1,
        "header": header,
        "points": data,
        "checksum": _checksum(header, data),
    }


def _points(data: bytes, library: str, device: str, dtype: str, shape: list[int]) -> Any:
    if library == "torch":
        torch = importlib.import_module("torch")
        if min(shape, default=0) < 0 or prod(shape) * getattr(torch, dtype).itemsize != len(data):
            raise ValueError(f"its points do not have the shape {shape}")
        points = torch.empty(shape, dtype=getattr(torch, dtype))
        points.view(-1).view(torch.uint8).numpy()[:] = np.frombuffer(data, np.uint8)
        return points.to(device)
    kind = importlib.import_module("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype
    array = np.frombuffer(data, kind).reshape(shape)
    return importlib.import_module("cupy").asarray(array) if library == "cupy" else array


@contextmanager
def reading(state: Any) -> Iterator[tuple[Any, dict[str, Any], tuple[str, ...]]]:
    """Gives the points, the keywords of `Index` and the labels, any of which may be nonsense."""
    found = state if isinstance(state, dict) else {}
    number, header, data = found.get("format"), found.get("header"), found.get("points")
    if isinstance(number, int) and number > FORMAT:
        raise ValueError(
            f"Index: this pickle has format {number}, and this lanefold reads up to {FORMAT}; "
            "upgrade lanefold"
        )
    if not (
        number in (1, 2)
        and isinstance(header, str)
        and isinstance(data, bytes)
        and found.get("checksum") == _checksum(header, data)
    ):
        raise ValueError("Index: this pickle is damaged")
    try:
        fields = json.loads(header)
        if isinstance(metric := fields["metric"], dict):
            values = tuple(np.array(x, np.float64) for x in metric["values"])
            # With a setting, mahalanobis does not ask again whether its matrix is definite enough.
            settings = [1.0] if metric["description"] == "mahalanobis" else metric["settings"]
            fields["metric"] = Metric(metric["description"], values, tuple(settings))
        described = [fields.pop(name) for name in ("library", "device", "dtype", "shape")]
        columns = tuple(map(str, fields.pop("columns", ())))
        yield _points(data, *described), fields, columns
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"Index: this pickle is damaged: {error}") from error
