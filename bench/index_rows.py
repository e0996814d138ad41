"""An Index in use and sparse rows, each with its target."""

from collections.abc import Iterable
from dataclasses import replace

from .cases.indexes import Churn, Names, Queries, RoundTrip, Searches
from .peers.registry import FAISS, SP_MATMUL
from .runner import Row, target_scale

_ONE = Queries(100_000, 768)


def index_rows() -> Iterable[Row]:
    scale = target_scale()
    yield Row(_ONE, 2 * scale, (FAISS,))
    yield Row(replace(_ONE, data="normal"), None, (FAISS,))
    yield Row(Queries(200_000, 384, "bits"), 2 * scale, (FAISS,))
    yield Row(Queries(200_000, 384, "bits", 500), None, (FAISS,))
    yield Row(RoundTrip(200_000, 384), scale, (FAISS,))
    yield Row(Names(100_000), 1.5 * scale, (SP_MATMUL,))
    yield Row(Names(30_000, text="sentences"), 1.5 * scale, (SP_MATMUL,))
    yield Row(Names(100_000, 0.8), 4 * scale, (SP_MATMUL,))


def index_twin_rows() -> Iterable[Row]:
    yield Row(replace(_ONE, share=0.5), twin=_ONE, most=1.1)
    yield Row(replace(_ONE, share=0.01), twin=_ONE, most=0.2)
    narrow = replace(_ONE, features=128)
    yield Row(replace(narrow, share=0.9, is_newest=True), twin=narrow, most=3)
    for queries in 1, 500:
        case = replace(_ONE, data="int8", queries=queries)
        yield Row(case, twin=replace(case, data="int8 as float32"), most=0.9)
    yield Row(
        Churn(100_000, 768, queries=1000), twin=Searches(100_000, 768, queries=1000), most=1.5
    )
