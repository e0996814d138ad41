"""The public interface as lines of text: `kind name details`.

Run it at a release, and add what it prints to released.txt: the lines whose names the user docs
show. No line there is ever changed.
"""

import dataclasses
import importlib
import inspect
import re
from math import inf
from pathlib import Path

from lanefold._core.schema import SCHEMAS

ROOT = Path(__file__).parents[2]


def _signature(function):
    signature = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return inspect.Signature(plain)


def python_lines(module_name):
    module = importlib.import_module(module_name)
    for name in module.__all__:
        thing, path = getattr(module, name), f"{module_name}.{name}"
        if inspect.ismodule(thing):
            yield from python_lines(thing.__name__)
        elif inspect.isfunction(thing):
            yield f"python {path} {_signature(thing)}"
        elif dataclasses.is_dataclass(thing) or issubclass(thing, (dict, tuple)):
            yield from (f"key {path}.{key}" for key in thing.__annotations__)
        else:
            yield f"python {path} {_signature(thing)}"
            for method, function in inspect.getmembers(thing, inspect.isfunction):
                if method[0] != "_" and function.__module__.startswith("lanefold"):
                    yield f"python {path}.{method} {_signature(function)}"


def plain_lines():
    """All that needs no PyTorch."""
    for module in "lanefold", "lanefold.scipy", "lanefold.sklearn":
        yield from python_lines(module)
    yield from source_lines(ROOT)


def torch_lines():
    from lanefold._torch.primitive import DEFINED

    yield from python_lines("lanefold.torch")
    yield from (f"schema {name} {schema}" for name, schema in DEFINED.items())


def _declarations(header):
    return re.sub(r"/\*.*?\*/|//[^\n]*|^#[^\n]*", "", header.read_text(), flags=re.S | re.M)


def source_lines(root):
    for op in SCHEMAS.values():
        yield from (f"input {op.name}.{i} {x.name}" for i, x in enumerate(op.inputs))
        yield from (f"output {op.name}.{i} {x.name}" for i, x in enumerate(op.outputs))
    c = " ".join(_declarations(root / "include/lanefold/c_api.h").split())
    yield from (f"c {name} {value}" for name, value in re.findall(r"(LF_\w+) = (\d+)", c))
    for pattern in (
        r"LF_API [^(;]*\b(lf_\w+)\([^;]*",
        r"typedef struct (lf_\w+) (?:\{[^}]*\} )?\w+",
        r"typedef \w+ \(\*(lf_\w+)\)[^;]*",
    ):
        yield from (f"c {found[1]} {found[0]}" for found in re.finditer(pattern, c))
    headers = sorted((root / "include").rglob("*.h"))
    yield from (f"header {path.relative_to(root / 'include')}" for path in headers)
    exported = r"^(?:class|struct) LANEFOLD_API (\w+)|^LANEFOLD_API [^(]*\b(\w+)\("
    public = re.sub(
        r"namespace (lanefold::)?detail[\w:]* \{.*?\n\} +// namespace \S*detail",
        "",
        "".join(path.read_text() for path in headers),
        flags=re.S,
    )
    yield from sorted({f"c++ {a or b}" for a, b in re.findall(exported, public, re.M)})
    yield from (
        f"dev {name}"
        for name in re.findall(r"^  ([\w-]+)(?: \|.*)?\)", (root / "dev").read_text(), re.M)
    )


def _python_accepts(old, new):
    old, new = (
        inspect.signature(eval(f"lambda {text[1:-1]}: None", {"inf": inf})) for text in (old, new)
    )
    places = list(new.parameters)
    for place, was in enumerate(old.parameters.values()):
        by_position = was.kind is was.POSITIONAL_ONLY
        now = new.parameters.get(places[place] if by_position and place < len(places) else was.name)
        if now is None or (was.default is not was.empty and now.default != was.default):
            return False
        if now.kind is not was.kind and now.kind is not now.POSITIONAL_OR_KEYWORD:
            return False
        if was.kind < was.VAR_POSITIONAL and places.index(now.name) != place:
            return False
    return all(
        p.default is not p.empty or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        for place, p in enumerate(new.parameters.values())
        if p.name not in old.parameters
        and not (p.kind is p.POSITIONAL_ONLY and place < len(old.parameters))
    )


def _schema_accepts(old, new):
    arguments, results = map(re.escape, old.split(") -> "))
    return re.fullmatch(rf"{arguments}(, (\*|[^,=]+=[^,]+))*\) -> {results}", new) is not None


def broken(released, current):
    """The released lines that the current ones do not honour."""
    accepts = {"python": _python_accepts, "schema": _schema_accepts}
    now = {tuple(line.split(" ", 2)[:2]): "".join(line.split(" ", 2)[2:]) for line in current}

    def holds(kind, name, details=""):
        return (kind, name) in now and accepts.get(kind, str.__eq__)(details, now[kind, name])

    return [line for line in released if not holds(*line.split(" ", 2))]


def documented(lines):
    """Exported programs hold PyTorch's schemas, and docs/cpp.md refers to the whole C header."""
    pages = [x for x in (ROOT / "docs").glob("*.md") if not x.name.startswith("architecture")]
    text = " ".join(page.read_text() for page in (ROOT / "README.md", *pages))
    for line in lines:
        kind, name, *_ = line.split(" ")
        shown = {
            "dev": f"dev {name}",
            "header": name,
            "input": name.split(".")[0],
            "output": name.split(".")[0],
        }.get(kind, name.split(".")[-1])
        if kind in ("schema", "c") or re.search(rf"\b{re.escape(shown)}\b", text):
            yield line


if __name__ == "__main__":
    print(*documented([*plain_lines(), *torch_lines()]), sep="\n")
