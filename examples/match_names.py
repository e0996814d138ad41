"""Finds the function that each misspelt name stands for, from a sparse matrix of its letters."""

from time import perf_counter

import numpy as np
from scipy import linalg, signal, special, stats
from sklearn.feature_extraction.text import TfidfVectorizer

import lanefold as lf


def misspelt(name: str, generator: np.random.Generator) -> str:
    """With a letter dropped, doubled, or swapped with the next."""
    at = generator.integers(len(name) - 1)
    first, second = name[at], name[at + 1]
    typed = [second, first + first + second, second + first][generator.integers(3)]
    return name[:at] + typed + name[at + 2 :]


def main() -> float:
    """Returns the share of the names that were recognised."""
    modules = np, linalg, signal, special, stats
    names = sorted({name for module in modules for name in dir(module) if len(name) >= 8})
    generator = np.random.default_rng(0)
    typed = [misspelt(name, generator) for name in names]

    groups = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 3), dtype=np.float32)
    index = lf.Index(groups.fit_transform(names), metric="cosine")
    queries, start = groups.transform(typed), perf_counter()
    distances, ids = index.knn(queries, 1)
    print(f"Matched {len(typed)} names in {1000 * (perf_counter() - start):.1f} ms")

    for row in generator.integers(len(typed), size=6):
        print(f"{typed[row]:>28} -> {names[ids[row, 0]]:28} {distances[row, 0]:.2f}")
    share = float(np.mean(ids[:, 0] == np.arange(len(names))))
    print(f"{share:.1%} are right")
    return share


if __name__ == "__main__":
    main()
