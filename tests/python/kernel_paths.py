"""Small calls that reach each CUDA kernel and layout, on a device of any size."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import lanefold as lf


def as_drawn(*inputs):
    return inputs


def column_major(*inputs):
    return [np.asfortranarray(x) for x in inputs]


def _huge(*inputs):
    """Powers overflow, and distances do not."""
    return [x * np.finfo(x.dtype).max ** x.dtype.type(0.75) for x in inputs]


def _subnormal(g, x1, x2):
    """No weight g / distance can be held."""
    scale = np.finfo(g.dtype).smallest_normal / 64
    return g, x1 * scale, x2 * scale


def _cancelling(g, x1, x2):
    """Sums of terms overflow on the way to a small total."""
    g[...] = np.finfo(g.dtype).max / 2
    g[:, g.shape[1] // 2 :] *= -1
    g[:, 1::4] *= -1
    return g, np.abs(x1) + 10, x2


@dataclass(frozen=True)
class Path:
    op: str | Callable
    shapes: tuple
    launches: str | None  # A pattern. For float32, and p = 2 unless the keywords say otherwise.
    holds: Callable = lambda plan: True
    prepare: Callable = as_drawn
    keywords: dict = field(default_factory=dict)
    # Its rare branch is chosen by a block's vote, which no plan shows.
    votes: bool = False

    @property
    def function(self):
        return getattr(lf, self.op) if isinstance(self.op, str) else self.op

    def suits(self, dtype):
        return self.prepare in (as_drawn, column_major) or np.dtype(dtype).itemsize > 2

    def inputs(self, rng, dtype):
        return self.prepare(*(rng.standard_normal(shape).astype(dtype) for shape in self.shapes))

    def check_plan(self, inputs):
        if self.launches is None:
            return
        plan = lf.explain(self.function, *inputs, **self.keywords)
        assert re.fullmatch(self.launches, " ".join(x.name for x in plan.launches)), str(plan)
        assert self.holds(plan), str(plan)


def _forward(units):
    def tile(batch, side, m, **more):
        return Path(
            "cdist",
            ((batch, side - 3, m), (batch, side - 1, m)),
            "tile",
            lambda plan: (plan.tiles["x1_rows"], plan.workspace_bytes > 0) == (side, m > 128),
            **more,
        )

    def few(rows, holds, **more):
        return Path("cdist", ((rows, 3), (204, 3)), "few_features", holds, **more)

    def team(plan):
        return plan.tiles["threads_per_pair"] > 1

    query = (1, 701), (50, 701)
    long_rows = (2, 140001), (1, 140001)
    segmented = "thin_fold thin_finish thin_fold_scaled thin_rescale"
    return {
        "few": few(7, lambda plan: plan.tiles["x1_rows"] == 1),
        "few in strips": few(61 * units + 1, lambda plan: plan.tiles["x1_rows"] > 1),
        "few rescaled": few(7, lambda plan: True, prepare=_huge),
        "tile 64": tile(2 * units, 64, 37),
        "tile 64 rescaled": tile(units, 64, 9, prepare=_huge),
        "tile 64 with a tree": tile(units, 64, 259),
        "tile 128": tile(units, 128, 35),
        "tile 128 with a tree": tile(units, 128, 131),
        "thin alone": Path("cdist", ((300, 1, 9), (300, 1, 9)), "thin", lambda p: not team(p)),
        "thin along": Path("cdist", query, "thin", team),
        "thin across": Path("cdist", query, "thin", team, column_major),
        "thin rescaled": Path("cdist", query, "thin", team, _huge, votes=True),
        "thin segments": Path("cdist", long_rows, segmented),
        "thin segments rescaled": Path("cdist", long_rows, segmented, prepare=_huge, votes=True),
    }


def _backward():
    def gradient(rows, columns, m, launches, keywords=None, **more):
        return Path(
            "cdist_backward",
            ((rows, columns), (rows, m), (columns, m)),
            launches,
            lambda plan: (plan.tiles["x2_splits"] > 1) == ("close" in launches),
            keywords={"needs": (True, False)} | (keywords or {}),
            **more,
        )

    def tiny(launches, **more):
        return Path("cdist_backward", ((40, 3, 4), (40, 3, 3), (40, 4, 3)), launches, **more)

    both = "gradient general_gradient"
    repaired = {"prepare": _subnormal, "votes": True}
    retried = {"keywords": {"p": 1}, "prepare": _cancelling, "votes": True}
    return {
        "gradient": gradient(37, 70, 3, f"few_features {both}"),
        "gradient, wide": gradient(3, 70, 133, f"(thin|tile) {both}", prepare=column_major),
        "gradient, both": gradient(5, 7, 9, f"(thin|tile) {both} {both}", {"needs": (True, True)}),
        "gradient in splits": gradient(5, 300, 9, f"(thin|tile) {both} close"),
        "gradient repaired": gradient(37, 40, 3, f"few_features {both}", **repaired),
        "gradient repaired in splits": gradient(
            5, 300, 3, f"few_features {both} close", **repaired
        ),
        "tiny gradient": tiny("few_features tiny_gradient tiny_gradient"),
        "tiny gradient repaired": tiny(
            "few_features tiny_gradient tiny_gradient", prepare=_subnormal
        ),
        "gradient retried": gradient(3, 120, 40, "gradient", **retried),
        "gradient retried in splits": gradient(3, 400, 40, "gradient close", **retried),
    }


def _reductions():
    def reduce(shape, axis, kernel, launches="fold"):
        def holds(plan):
            return plan.kernel.split("/")[1] == kernel and plan.tiles["threads_per_output"] > 1

        return Path("sum", (shape,), launches, holds, keywords={"axis": axis})

    return {
        "reduce along": reduce((9, 1500), 1, "reduce_along"),
        "reduce across": reduce((100, 70), 0, "reduce_across"),
        "reduce two axes": reduce((9, 5, 37), (0, 2), "reduce_along"),
        "reduce in chunks": reduce((70001,), None, "reduce_along", "fold merge"),
        "reduce across in chunks": reduce((3001, 37), 0, "reduce_across", "fold merge"),
        "norm": Path("vector_norm", ((5, 701),), "thin", keywords={"axis": 1, "p": 3}),
        "length": Path("vector_norm", ((9, 1500),), "fold", keywords={"axis": 1, "p": 2}),
    }


def _maps():
    return {
        "dense map": Path("hypot", ((5003,), (5003,)), "dense_map"),
        "strided map": Path("hypot", ((37, 1), (71,)), "strided_map"),
        "dense vectors": Path("cross", ((1301, 3), (1301, 3)), "dense_map"),
        "strided vectors": Path("cross", ((1301, 3), (3,)), "strided_map"),
    }


def _with_indices(g, x1, x2):
    """Many pairs choose the same few points."""
    return g, x1, x2, (np.abs(g.astype(np.float64)) * 4).astype(np.int64) % len(x2)


def _rounded(*inputs):
    """No pair is so near the radius that devices could disagree."""
    return [np.round(x) for x in inputs]


def _fused():
    def fused(op, shapes, launch, prepare=as_drawn, **keywords):
        votes = keywords.get("k", 1) > 1 and "scan" not in launch
        return Path(op, shapes, f".*{launch}.*", prepare=prepare, keywords=keywords, votes=votes)

    def radius(shapes, launch, **keywords):
        launches = f"open_lists .*{launch} running_totals"
        return Path("radius", shapes, launches, keywords=keywords, prepare=_rounded)

    points = (3, 5), (1300, 5)
    return {
        "nearest one": fused("knn", points, "select", k=1, p=3),
        "nearest few": fused("knn", points, "select", k=7, p=3),
        "nearest many": fused("knn", points, "select", k=700),
        "scan": fused("knn", ((2, 13, 3), (300, 3)), "scan", k=7),
        "short scan": fused("knn", ((17000, 3), (7, 3)), "short_scan", k=2),
        "scan in splits": Path(
            "knn",
            ((9, 21), (4200, 21)),
            "open_lists copy_by_feature scan.*",
            lambda plan: plan.tiles["splits"] > 1,
            keywords={"k": 70, "p": 1},
        ),
        "nearest within": fused("knn", points, "merge_lists", k=7, p=3, max_distance=9.0),
        "radius": radius(points, "scan", r=1.5),
        "radius with long lists": radius(((3, 2), (5000, 2)), "scan", r=2.1),
        "radius on slabs": radius(points, "merge_lists", r=1.5, p=3),
        "chosen points": fused(
            "knn_backward", ((40, 9), (40, 5), (23, 5)), "gather.*add_to", _with_indices
        ),
        "softmin": fused("softmin", points, "fold"),
        "softmin's gradient": fused("softmin_backward", ((3,), *points), "fold.*gradient"),
        "triangle": fused("pdist", ((2, 23, 5),), "triangle"),
        "triangle's gradient": fused("pdist_backward", ((2, 253), (2, 23, 5)), "triangle"),
    }


def paths(units):
    """For a device with this many multiprocessors."""
    return _forward(units) | _backward() | _reductions() | _maps() | _fused()


def _long_integers(*inputs):
    return [(x * 100).astype(np.int64) + 2**60 for x in inputs]


def generated_paths():
    """Those that NVRTC compiles."""

    def metric(op, shapes, chosen, launch="contraction"):
        return Path(op, shapes, f".*{launch}.*", keywords={"metric": chosen})

    def formula(x, y):
        return np.sin(x * 1e6) / (1 + np.exp(y))

    points = (37, 131), (41, 131)
    return {
        "formula": Path(lf.elementwise(formula), ((5003,), (5003,)), "dense_map"),
        "reduced formula": Path(lf.reduction(formula, "logsumexp"), ((70001,), ()), "fold merge"),
        "contraction": metric("cdist", points, "braycurtis"),
        "contraction in large tiles": metric(
            "cdist", ((140, 65, 5), (140, 67, 5)), lambda u, v: u @ v
        ),
        "contraction with no tiles": metric("cdist", ((3, 1131), (5, 1131)), "canberra"),
        "contraction's gradient": metric("cdist_backward", ((37, 41), *points), "inner"),
        "written parameters": metric("cdist", points, lf.metrics.mahalanobis(np.eye(131))),
        "fold over pairs": Path("kernel_matmul", ((2, 37, 3), (301, 3), (301, 2)), "fold"),
        "fold in splits": Path(
            "kernel_matmul", ((37, 3), (1301, 3), (1301, 2)), "fold merge_splits"
        ),
        "long integers": Path("cdist", ((5, 3), (7, 3)), ".*", prepare=_long_integers),
        "packed bits": metric("cdist", points, "russellrao", "pack_bits"),
    }


def cloud_paths():
    """Ragged batches, cutoffs and sampling."""

    def sample(shape, launches, **keywords):
        return Path("farthest_points", (shape,), f"open_samples {launches}", keywords=keywords)

    def springs(x1, x2):
        return lf.pair_reduce(lambda u, v: np.sum((u - v) ** 2), x1, x2, max_distance=1.5)

    padded, packed = ((3, 37, 3), (3, 301, 3)), ((37, 3), (301, 3))
    lengths = {"lengths": ([37, 0, 5], [301, 9, 130])}
    offsets = {"offsets": ([0, 5, 5, 37], [0, 130, 139, 301])}
    radii = {"r": np.linspace(0.1, 2.9, 37).round().tolist()}
    ragged = ".*fill_skipped.* fold.*"
    return {
        "farthest": sample((3, 700, 3), "farthest.*", k=9),
        "farthest in splits": sample((15000, 3), "farthest farthest.*", k=9),
        "farthest, packed": sample((700, 3), "farthest.*", k=9, offsets=[0, 20, 300, 700]),
        "farthest under a formula": sample((2, 700, 5), ".*copy_sample.*", k=9, p="canberra"),
        "farthest under any norm": sample((2, 700, 5), ".*copy_sample.*", k=9, p=3),
        "padded counts": Path(
            "count_within", padded, ".*scan", prepare=_rounded, keywords={"r": 1.5} | lengths
        ),
        "a radius for each query": Path(
            "radius", packed, ".*scan.*", prepare=_rounded, keywords=radii | offsets
        ),
        "padded sums": Path("kernel_matmul", (*padded, (3, 301, 2)), ragged, keywords=lengths),
        "packed sums": Path("kernel_matmul", (*packed, (301, 2)), ragged, keywords=offsets),
        "sums within a cutoff": Path(springs, packed, None, prepare=_rounded),
    }


def every_path(units):
    return paths(units) | generated_paths() | cloud_paths()
