"""An Index in use, and sparse rows. Each result is a row of distances for each query."""

import re
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from random import Random
from typing import Any, Literal

import numpy as np

from ..arrays import Array, Normal, widen
from .clouds import embeddings
from .geometry import ByRows, lengths_of

K = 10


@dataclass(frozen=True)
class Collection:
    points: Array
    queries: Array
    allowed: Array | None


@dataclass(frozen=True)
class _Indexed(ByRows):
    rows: int
    features: int
    data: Literal["embeddings", "normal", "int8", "int8 as float32", "bits"] = "embeddings"
    queries: int = 1
    # The share of the rows that a filter allows.
    share: float = 1
    # Whether those are the newest rows, as after the oldest have been removed.
    is_newest: bool = False
    dtype: str = "float32"

    @property
    def points(self) -> str:
        newest = "the newest " if self.is_newest else ""
        allowed = f", {newest}{self.share:.0%} allowed" if self.share < 1 else ""
        return f"{self.rows}×{self.features} {self.data}{allowed}"

    def make_inputs(self, normal: Normal) -> Collection:
        shape = self.rows + self.queries, self.features
        x = np.asarray(normal(shape, "float32")) if self.data == "normal" else embeddings(*shape)
        if self.data == "bits":
            x = np.packbits(x > 0, axis=1)
        if "int8" in self.data:
            x = np.rint(x * (127 / abs(x).max())).astype(self.data.split()[-1])
        places = np.random.default_rng(0).random(self.rows)
        allowed = (np.sort(places)[::-1] if self.is_newest else places) < self.share
        return Collection(x[: self.rows], x[self.rows :], allowed if self.share < 1 else None)

    def exact(self, inputs: Collection, row: int) -> tuple[Any, Any]:
        x = inputs.points if inputs.allowed is None else inputs.points[inputs.allowed]
        if self.data == "bits":
            distances = np.unpackbits(x ^ inputs.queries[row], axis=1).mean(1)
        else:
            parts = np.array_split(x, 100)
            distances = np.concatenate([lengths_of(widen(a) - inputs.queries[row]) for a in parts])
        return (np.sort(distances)[:K],) * 2


class Queries(_Indexed):
    @property
    def name(self) -> str:
        return f"Index, {self.queries} against {self.points}"


class Churn(_Indexed):
    """Before each query, 10 rows are removed and added again."""

    @property
    def name(self) -> str:
        return f"Index, {self.queries} times: add 10, remove 10 and search {self.points}"


class Searches(_Indexed):
    @property
    def name(self) -> str:
        return f"Index, {self.queries} searches of {self.points}"


class RoundTrip(_Indexed):
    @property
    def name(self) -> str:
        return f"Index, save and load {self.points}"


def _sources() -> Iterator[str]:
    for path in sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py")):
        yield path.read_text(errors="ignore")


@cache
def library_names(count: int) -> list[str]:
    """The names that Python's library and its packages define, as words."""
    names: set[str] = set()
    for text in _sources():
        for name in re.findall(r"(?:def|class) (\w+)", text):
            names.add(re.sub("(?<=[a-z])(?=[A-Z])|_+", " ", name).strip().lower())
    long = sorted(name for name in names if len(name) >= 8)
    return [str(name) for name in np.random.default_rng(0).permutation(long)[:count]]


@cache
def library_sentences(count: int) -> list[str]:
    """The first lines of their docstrings."""
    lines = {line for text in _sources() for line in re.findall(r'"""\s*([A-Z][^\n"]{20,})', text)}
    return Random(0).sample(sorted(lines), count)


@dataclass(frozen=True)
class Names(ByRows):
    """TF-IDF against itself: of the triples of letters in names, or the words in sentences."""

    rows: int
    # With it, the result is the count of each row's matches.
    least_cosine: float | None = None
    text: Literal["names", "sentences"] = "names"
    dtype: str = "float32"

    @property
    def name(self) -> str:
        job = f"pairs with a cosine of {self.least_cosine}" if self.least_cosine else f"nearest {K}"
        return f"TF-IDF of {self.rows} {self.text}, {job}"

    def make_inputs(self, normal: Normal) -> Any:
        kind = import_module("sklearn.feature_extraction.text").TfidfVectorizer
        if self.text == "sentences":
            return kind(dtype=np.float32).fit_transform(library_sentences(self.rows))
        vectoriser = kind(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
        return vectoriser.fit_transform(library_names(self.rows))

    def exact(self, inputs: Any, row: int) -> tuple[Any, Any]:
        cosines = inputs.astype(np.float64) @ widen(inputs[[row]].toarray()[0])
        if self.least_cosine:
            return float((cosines >= self.least_cosine).sum()), 1.0
        return np.sort(1 - cosines)[:K], np.ones(K)
