"""What a formula is called on. It passes for an array of NumPy or PyTorch, and holds no value."""

import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from lanefold._core.arrays.kinds import is_compiling
from lanefold._formulas import functions
from lanefold._formulas.recorder import Node, Recorder, unsupported


def _torch_name(function: Any) -> str:
    torch = sys.modules["torch"]
    if function is torch.Tensor.where:  # Its arguments have another order than the function's.
        return "Tensor.where"
    if function in (torch.Tensor.matmul, torch.Tensor.__matmul__):
        return "Tensor.matmul"
    name = str(function.__name__).replace("__", "")
    return "torch.equal" if name == "equal" else name  # NumPy's compares elements.


def _where_operands(chosen: Any, condition: Any, other: Any) -> tuple[Any, ...]:
    return condition, chosen, other


def _matmul_operands(first: Any, other: Any) -> tuple[Any, ...]:
    """PyTorch's compiler hands over `u @ A` as `A @ u`, so there only the shapes tell the order."""
    row, matrix = (first, other) if isinstance(first, Node) else (other, first)
    shape = row.recorder.shape_of(matrix)
    if len(shape) != 2 or not sys.modules["torch"].compiler.is_dynamo_compiling():
        return first, other
    if shape[0] == shape[1]:
        raise unsupported(
            "@ with a square matrix under torch.compile",
            "write torch.matmul(u, A) or torch.matmul(A, u)",
        )
    return (row, matrix) if row.length == shape[0] else (matrix, row)


class Placeholder(Node):
    # A series on the left of an operator leaves the operation to it.
    __pandas_priority__ = 5000

    def __repr__(self) -> str:
        return "<placeholder>"

    @property
    def shape(self) -> tuple[int, ...]:
        if not self.recorder.is_metric:
            raise functions.unknown("shape")
        return () if self.length is None else (self.length,)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        if self.length is None:
            raise unsupported(
                "the length or a part of one value", "only a metric's rows have those"
            )
        return self.length

    def __iter__(self) -> Iterator[Node]:
        return iter([self[i] for i in range(len(self))])

    def __getitem__(self, key: Any) -> Node:
        if isinstance(key, tuple) and len(key) == 2 and key[0] is Ellipsis:
            key = key[1]
        places = range(len(self))
        if isinstance(key, slice):
            part = places[key]
            start, step = (part.start if part else 0), (part.step if len(part) > 1 else 1)
            text = f"slice {self.index} {start} {step} {len(part)}"
            view = self.recorder.line(text, len(part), self.is_condition)
            self.is_shared = view.is_shared = True
            return view
        if (
            isinstance(key, (Node, bool))
            or not hasattr(key, "__index__")
            or getattr(key, "ndim", 0) != 0
        ):
            raise unsupported(
                "this index", "use a constant or a slice, and where(keep, x, 0) for a mask"
            )
        if not -len(places) <= key < len(places):
            raise IndexError(f"index {key} is outside a row of shape {self.shape}")
        return self.recorder.line(f"at {self.index} {places[key]}", None, self.is_condition)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise unsupported("assignment to a part", "write where(condition, new, old)")

    def __bool__(self) -> NoReturn:
        raise unsupported(
            "if, and, or, not, or Python's own min and max on a value",
            "write where(condition, a, b), & | ~, minimum or maximum",
        )

    def __float__(self) -> NoReturn:
        raise unsupported(
            "float(), int() or the math module, as in math.exp",
            "write NumPy's or PyTorch's function, as in np.exp",
        )

    __int__ = __index__ = __complex__ = __floor__ = __ceil__ = __trunc__ = __float__

    def __array__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise unsupported(
            "an array made of its values", "write stack or concatenate, and A @ u for A.dot(u)"
        )

    def __getattr__(self, name: str) -> NoReturn:
        raise functions.unknown(name)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **keywords: Any) -> Node:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return functions.call(self.recorder, name, args, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Node:
        return functions.call(self.recorder, function.__name__, args, keywords)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Node:
        keywords = kwargs or {}
        if is_compiling():
            from lanefold._core.torch_compiler import computed_now

            name = computed_now(_torch_name, function)
        else:
            name = _torch_name(function)
        if name == "Tensor.where":
            name, args, keywords = "where", _where_operands(*args, **keywords), {}
        if name == "Tensor.matmul":
            name, args = "matmul", _matmul_operands(*args, **keywords)
            keywords = {}
        for value in (*args, *keywords.values()):
            for one in value if isinstance(value, (list, tuple)) else [value]:
                if isinstance(one, Node):
                    return functions.call(one.recorder, name, args, keywords)
        raise functions.unknown(name)

    def where(self, condition: Any, other: Any) -> Node:
        return functions.call(self.recorder, "where", (condition, self, other), {})


def _method(name: str) -> Callable[..., Node]:
    return lambda *args, **keywords: functions.call(args[0].recorder, name, args, keywords)


def _apply_operator(r: Recorder, name: str, operands: tuple[Any, ...]) -> Node:
    if name == "matmul" or not r.are_known(operands):
        return functions.call(r, name, operands, {})
    if (
        name == "invert"
        and operands[0].is_condition
        and operands[0].place is not None
        and isinstance(r.known[operands[0].place], bool)
    ):
        raise unsupported("~ on a Python bool, where it gives a number", "write logical_not")
    return r.step(f"__{name}__", operands)


def _operator(name: str) -> Callable[..., Node]:
    return lambda *operands: _apply_operator(operands[0].recorder, name, operands)


def _reflected(name: str) -> Callable[..., Node]:
    return lambda self, other: _apply_operator(self.recorder, name, (other, self))


def _in_place(name: str) -> Callable[..., Node]:
    """Other names of an array see the change, as they would in NumPy."""

    def method(self: Node, other: Any) -> Node:
        result = _apply_operator(self.recorder, name, (self, other))
        if self.is_scalar or (self.recorder.is_metric and self.length is None):
            return result
        if self.is_shared or result.length != self.length:
            raise unsupported("+= and its kin on a row that has slices", "write x = x + y")
        self.index, self.is_condition = result.index, result.is_condition
        return self

    return method


_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
for _name in f"{_ARITHMETIC} eq ne lt le gt ge neg pos abs invert".split():
    setattr(Placeholder, f"__{_name}__", _operator(_name))
setattr(Placeholder, "__round__", _method("round"))  # noqa: B010
for _name in _ARITHMETIC.split():
    setattr(Placeholder, f"__r{_name}__", _reflected(_name))
    setattr(Placeholder, f"__i{_name}__", _in_place(_name))
for _name in functions.FUNCTIONS.keys() - {"where"}:
    setattr(Placeholder, _name, _method(_name))
