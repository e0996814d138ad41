"""The cases of the benchmark, each with its target."""

from collections.abc import Iterable
from dataclasses import replace
from math import inf

import lanefold as lf

from .cases.cdist import Autograd, Cdist
from .cases.cliffs import LargeArguments, TinySums
from .cases.formulas import DOT, SQUARES, FirstCall, MetricMatrix, Swiglu
from .cases.fused import Fused, brute_softmin, knn, pdist, softmin
from .cases.gradients import Gradients
from .cases.kernels import KernelSum
from .cases.neighbours import Data, Search
from .cases.operators import IN_CACHE, Expression, Operation
from .peers.neighbours import methods_for
from .peers.registry import (
    BUILT_IN,
    COMPILED,
    CPP,
    FAISS,
    GENERATED,
    JAX,
    KEOPS,
    NUMEXPR,
    NUMKONG,
    NUMPY,
    PYKDTREE,
    SCIPY,
    TORCH,
    TORCH_EXACT,
)
from .runner import ONE_THREAD, Row, target_scale
from .settings import has_flag

NORMS = (1, inf, 2, 3, 1.7)
STREAMING = 2**24


def wide(p: float, backward: bool = False) -> Cdist:
    return Cdist(1024, 1024, 128, p, backward)


def narrow(p: float, backward: bool = False) -> Cdist:
    return Cdist(2048, 2048, 3, p, backward)


HEADLINE = [
    (wide(1), 10),
    (wide(inf), 10),
    (wide(2), 0.8),
    (wide(3), 100),
    (wide(1.7), 40),
    (narrow(1), 10),
    (narrow(2), 3),
    (Cdist(900, 100, 4, 1), 5),
    (wide(1, backward=True), 7),
    (wide(inf, backward=True), 7),
    (wide(2, backward=True), 0.9),
    (wide(3, backward=True), 100),
    (wide(1.7, backward=True), 15),
    (narrow(2, backward=True), 6),
]
USUAL = [
    case for both in (False, True) for case in (*(wide(p, both) for p in NORMS), narrow(2, both))
]


def real_distances(on_card: bool = False) -> list[Cdist]:
    triplet = Cdist(64, 64, 128, 2, data="with itself", use="Triplet loss")
    graph = Cdist(2048, 15000, 50, 1, use="Knowledge graph")
    protein = Cdist(4608, 4608, 3, 2, batch=16, data="with itself", use="Protein maps")
    # PyTorch's backward pass holds several matrices, of 1.4 GB each at the full size.
    quarter = replace(protein, batch=4, use="Protein maps (a quarter of the batch)")
    process = Cdist(30, 5, 1000, 2, batch=1600, dtype="float64", root=False, use="Gaussian process")
    return [
        *(Cdist(900, boxes, 4, 1, use="Box matching") for boxes in (0, 1, 10, 100)),
        *(replace(case, backward=both) for case in (triplet, graph) for both in (False, True)),
        Cdist(16, 262144, 144, 1, use="Adder network"),
        protein,
        replace(protein if on_card else quarter, backward=True),
        process,
        replace(process, backward=True),
        Cdist(1, 100000, 768, 2, use="One query"),
    ]


def real_fused(on_card: bool = False) -> list[Fused]:
    """A card takes each at full size, and so runs a loss one way: the other has the same shape."""
    cloud = Cdist(1024, 1024, 3, 2, batch=32, data="with itself", use="Point cloud")
    means = Cdist(1_000_000, 4096, 128, 2, use="k-means")
    chamfer = Cdist(16384, 16384, 3, 2, backward=True, batch=48, root=False, use="Chamfer")
    sinkhorn = Cdist(4096, 4096, 64, 2, backward=True, root=False, use="Sinkhorn")
    if not on_card:
        means = replace(means, rows1=20_000, use="k-means (cut from 1000000 rows)")
        use = "Chamfer (cut from 48 of 16384 points)"
        chamfer = replace(chamfer, rows1=4096, rows2=4096, batch=3, use=use)
    return [
        knn(Cdist(1, 100_000, 768, 2, use="One query"), 10),
        knn(Cdist(768, 1024, 256, 2, use="Quantisation"), 1),
        knn(means, 1),
        *(knn(replace(cloud, features=size), 20, channel_first=True) for size in (3, 64, 128)),
        *(replace(loss, both_ways=not on_card) for loss in (knn(chamfer, 1), softmin(sinkhorn))),
    ]


def real_shape_target(case: Cdist) -> float:
    # At p=2 PyTorch's default is an inexact matrix product, which has half the arithmetic.
    return 0.7 if case.p == 2 and case.features >= 64 else 1


def dtype_rows() -> Iterable[Row]:
    for base in USUAL:
        half = 1.6 if base.backward else 1.25
        double = 2.5 if base.p == inf or base.p % 1 == 0 else 4.5
        for dtype, most in ("float16", half), ("bfloat16", half), ("float64", double):
            yield Row(replace(base, dtype=dtype), twin=base, most=most)


def special_rows() -> Iterable[Row]:
    for base in USUAL:
        yield Row(replace(base, data="identical rows"), twin=base, most=4)
        yield Row(replace(base, data="one NaN row"), twin=base, most=4)
    for both in (False, True):
        yield Row(wide(50, both), twin=wide(3.5, both), most=4)


def thread_rows() -> Iterable[Row]:
    awkward = [
        Cdist(1, 1_000_000, 16, 2, use="One row"),
        Cdist(4, 4, 8, 2, batch=70_000, use="Tiny batches"),
        Cdist(1, 1, 2**20, 2, use="One long row"),
    ]
    for case in USUAL + awkward + [replace(case, backward=True) for case in awkward]:
        yield Row(case, 1.7, (ONE_THREAD,))


def growth_rows() -> Iterable[Row]:
    for both in (False, True):
        for base in (
            Cdist(1024, 1024, features, p, both) for features in (64, 128) for p in (1, 2)
        ):
            for rows1, rows2 in (2560, 4096), (1024, 10240):
                yield Row(replace(base, rows1=rows1, rows2=rows2), twin=base, most=12)


def scratch_rows() -> Iterable[Row]:
    for both in (False, True):
        cases = [wide(p, both) for p in (1, 2, 1.7)] + [replace(wide(2, both), dtype="float16")]
        for case in *cases, narrow(2, both), Cdist(100, 100_000, 8, 2, both):
            yield from (Row(replace(case, rows2=case.rows2 * factor)) for factor in (1, 10))


def cliff_rows() -> Iterable[Row]:
    square = Cdist(1000, 1000, 64, 2)
    gradients = replace(square, backward=True, gradients_alone=True)
    for twin in (replace(gradients, p=p) for p in (2, 1, 3, 1.7)):
        yield Row(replace(twin, data="subnormal products"), twin=twin, most=3)
    forward = [replace(square, p=p) for p in (2, 1, 3, 1.7)]
    for twin in *forward, replace(square, dtype="float64"), gradients:
        yield Row(replace(twin, data="subnormal input"), twin=twin, most=10)
    tiny = Cdist(1, 1, 3, 2, batch=1_000_000)
    yield Row(replace(tiny, backward=True, gradients_alone=True), twin=tiny, most=10)
    for stored in ("float32", "uint8"):
        for rows1, rows2 in (1, 200_000), (1000, 10_000):
            twin = Cdist(rows1, rows2, 128, 2, dtype="float64")
            # The margin is the noise of equal times.
            yield Row(replace(twin, x2_dtype=stored), twin=twin, most=1.1)


def filter_cliff_rows() -> Iterable[Row]:
    embeddings = Search(1000, 50_000, 128, 10, metric="cosine")
    cloud = Search(5000, 100_000, 3)
    kinds: list[Data] = [
        "tight clusters",
        "one dominant feature",
        "30% zero rows",
        "scales of 1e±20",
        "TF-IDF",
    ]
    for case in (
        *(replace(embeddings, data=data) for data in kinds),
        replace(embeddings, k=1000),
        replace(cloud, metric="cosine", data="offset 1e4"),
        replace(cloud, data="queries 1e6 away"),
    ):
        yield Row(case, twin=replace(case, method="brute"), most=1.25)
    wrapped = replace(cloud, metric="periodic", box=10)
    yield Row(replace(wrapped, box=1e6), twin=wrapped, most=3)
    scan = Search(50_000, 50_000, 3)
    yield Row(replace(scan, data="a tenth NaN"), twin=scan, most=3)


def formula_cliff_rows() -> Iterable[Row]:
    yield Row(LargeArguments("sin(x)", 1e5), 1, (NUMPY,))
    yield Row(LargeArguments("x % 0.7", 1e7), 1, (NUMPY,))
    yield Row(TinySums(4), twin=TinySums(16), most=3)
    for features in 3, 64, 256:
        twin = softmin(Cdist(2000, 2000, features, 2, backward=True))
        yield Row(replace(twin, temperature=0.02), twin=twin, most=3)
        yield Row(softmin(replace(twin.matrix, data="one NaN row")), twin=twin, most=3)


def autograd_rows() -> Iterable[Row]:
    small = [Cdist(64, 64, 128, p, backward=True, data="with itself") for p in (1, 2)]
    for case, least in *HEADLINE, *((case, 1) for case in (*small, Cdist(900, 20, 4, 1))):
        yield Row(Autograd(**vars(case)), least)
    yield Row(Autograd(8, 8, 4, 2, backward=True), 0.7)


def gradient_rows() -> Iterable[Row]:
    peers = TORCH, TORCH_EXACT, SCIPY
    yield Row(Gradients("euclidean"), 1.4, (NUMPY,))
    yield Row(Gradients("euclidean", 4096, 768), 1, (NUMPY,))
    yield Row(MetricMatrix("inner"), 0.9, (NUMPY,))
    yield Row(Gradients("inner"), 0.85, (NUMPY,))
    for forward, most in (
        (Cdist(4096, 4096, 768, 1), 2),
        (Cdist(4096, 4096, 768, inf), 1.7),
        (wide(1.7), 1.5),
    ):
        alone = replace(forward, backward=True, gradients_alone=True)
        yield Row(alone, twin=forward, most=most, without=peers)
    yield Row(Gradients("canberra"), twin=MetricMatrix("canberra"), most=3)
    for size in (1024, 128), (4096, 768):
        yield Row(MetricMatrix("cosine", *size), twin=Cdist(size[0], *size, 2), most=1.2)
        yield Row(Gradients("cosine", *size), twin=Gradients("euclidean", *size), most=1.3)
    yield Row(replace(wide(1.7), dtype="float64"), twin=wide(1.7), most=3)


def gradient_route_rows() -> Iterable[Row]:
    for metric in "euclidean", "cosine", "inner", "canberra":
        plain = Gradients(metric, through="NumPy")
        yield Row(replace(plain, through="autograd"), twin=plain, most=1.3)
        yield Row(replace(plain, through="jax.jit"), twin=plain, most=1.3)
        for dtype in "float16", "bfloat16":
            yield Row(replace(plain, dtype=dtype), twin=plain, most=1.6)


def limit_rows() -> Iterable[Row]:
    yield Row(wide(2), 1.15, share=0.8, without=(TORCH_EXACT, SCIPY))
    yield Row(Cdist(4096, 4096, 768, 2), share=0.8, without=(TORCH_EXACT, SCIPY))
    for p in 1, 2, inf:
        yield Row(
            replace(wide(p, True), gradients_alone=True), share=0.7, without=(TORCH, TORCH_EXACT)
        )


def itself_rows() -> Iterable[Row]:
    for twin in Cdist(4096, 4096, 768, 2), wide(2):
        yield Row(
            replace(twin, data="with itself"), twin=twin, most=0.59 if twin.features > 128 else None
        )
    twin = Autograd(2048, 2048, 768, 2, backward=True)
    yield Row(replace(twin, data="with itself", use="Through autograd"), twin=twin)


def other_shape_rows() -> Iterable[Row]:
    yield Row(MetricMatrix("cosine", 64), 1)
    for twin in (
        KernelSum(10_000, *sizes, both) for sizes in ((3, 1), (8, 16)) for both in (False, True)
    ):
        yield Row(replace(twin, kernel="matern52"), twin=twin)
    for sizes in (1, 8000, 384), (1000, 100_000, 768):
        search = Search(*sizes, 10, is_indexed=True)
        yield Row(replace(search, metric="cosine"), twin=search)
        yield Row(replace(search, metric="inner"), twin=search)
    for search in (Search(1024, 1024, features, 20, clouds=32) for features in (3, 128)):
        yield Row(replace(search, is_packed=True), twin=search)
    yield Row(Search(10**6, 10**6, 3, data="surface"), twin=replace(SCAN, data="surface"), most=15)
    search = Search(200_000, 200_000, 3, data="cube", within=30)
    yield Row(replace(search, metric="periodic"), twin=search)
    prints = Search(1000, 100_000, 2048, 10, metric="packed_jaccard")
    yield Row(prints, without=(FAISS, NUMPY))


OPERATIONS = [
    Row(Operation("hypot", (IN_CACHE,)), 4),
    Row(Operation("hypot", (STREAMING,)), 2.5, share=0.85),
    Row(Operation("abs", (IN_CACHE,), "complex64"), 2.5, (NUMPY,)),
    Row(Operation("abs", (STREAMING,), "complex64"), 1.8, (NUMPY,), share=0.85),
    Row(Operation("cross", (STREAMING // 3, 3)), 4, share=0.85),
    Row(Operation("neg", (STREAMING,)), 0.95, share=0.85),
    Row(Operation("sum", (4096, 4096), axis=0), 1.7, share=0.85),
    Row(Operation("sum", (4096, 4096), axis=1), 0.95, share=0.85),
    Row(Operation("sum", (2**22, 3), axis=1), 5, share=0.85),
    Row(Operation("hypot", (8,)), 0.33, (NUMPY,)),
    *(
        Row(Operation("vector_norm", (4096, 4096), axis=axis), 1.2, share=0.85)
        for axis in (None, 1)
    ),
    Row(Operation("vector_norm", (4096, 4096), axis=0)),
    *(Row(Operation("vector_norm", (4096, 4096), axis=1, p=p)) for p in (1, inf, 3)),
    Row(Operation("vector_norm", (2**22, 3), axis=1)),
]
EXPRESSIONS = [
    Row(Expression("expression", (IN_CACHE,)), 1, (NUMEXPR, COMPILED)),
    Row(Expression("expression", (STREAMING,)), 1, (NUMEXPR, COMPILED), share=0.85),
]
FORMULAS = [
    *(Row(MetricMatrix(formula), 0.8, (BUILT_IN,)) for formula in (SQUARES, DOT)),
    Row(Swiglu(), 0.87, (CPP,), without=(COMPILED,)),
    Row(Swiglu(), 2, (COMPILED,), without=(CPP,), prefix="The same "),
    Row(FirstCall(), 100, (COMPILED,)),
    Row(MetricMatrix("cosine"), 1, (TORCH, NUMPY)),
    Row(MetricMatrix("cosine", 100_000, 384, few=1), 1, (NUMKONG, NUMPY)),
    Row(MetricMatrix("canberra"), 3, (JAX,)),
    Row(MetricMatrix("braycurtis"), 8, (COMPILED,)),
    Row(MetricMatrix("jensenshannon"), 30, (SCIPY,)),
    Row(
        MetricMatrix("packed_jaccard", features=2048),
        3 if has_flag("avx512_vpopcntdq") else 1,
        (NUMKONG,),
    ),
    Row(Swiglu(is_interpreted=True), 0.2, (GENERATED,)),
    Row(Swiglu(16, is_interpreted=True), 0.2, (GENERATED,)),
    *(
        Row(MetricMatrix(metric, is_interpreted=True), 0.2, (GENERATED,))
        for metric in (SQUARES, "canberra", "braycurtis", "jensenshannon")
    ),
    Row(MetricMatrix("packed_jaccard", features=2048, is_interpreted=True), 0.2, (GENERATED,)),
]
TREES = (PYKDTREE, SCIPY)
SCAN = Search(100_000, 100_000, 3)
HAS_VNNI = lf.info()["cpu_target"] == "avx512" and has_flag("avx512_vnni")
PRODUCTS = (FAISS, NUMPY)
NEIGHBOURS = [
    Row(SCAN, 2.5, TREES),
    Row(replace(SCAN, data="clusters"), 2.5, TREES),
    Row(replace(SCAN, data="surface"), 2.5, TREES),
    Row(Search(10**6, 10**6, 3), 4, (PYKDTREE,), without=(SCIPY,)),
    Row(Search(50_000, 50_000, 8), 3, TREES, without=(FAISS,)),
    Row(Search(16384, 16384, 3, 1, clouds=48), 3, (PYKDTREE,), without=(SCIPY,)),
    Row(Search(1024, 1024, 3, 20, clouds=32), 3, (PYKDTREE,), without=(SCIPY,)),
    Row(Search(200_000, 200_000, 3, data="cube", within=30), 2, (SCIPY,)),
    Row(Search(2000, 100_000, 128, 10), 3 if HAS_VNNI else 1.8, PRODUCTS),
    Row(Search(2000, 100_000, 128, 10, data="clusters"), None, PRODUCTS),
    Row(Search(16384, 4096, 128, 1), 2.5 if HAS_VNNI else 1.8, PRODUCTS),
    Row(Search(1000, 100_000, 768, 10), 3.5 if HAS_VNNI else 1.8, PRODUCTS),
    Row(Search(1797, 1797, 64, 10, data="digits"), None, PRODUCTS),
    Row(Search(1, 8000, 384, 10), 1, PRODUCTS),
    Row(Search(1, 100_000, 768, 10, is_indexed=True), 3, PRODUCTS),
    Row(Search(1, 8000, 384, 10, is_indexed=True), 2, PRODUCTS),
]
CHOICES = [
    Row(replace(case, compares_methods=True), 0.8, methods_for(case))
    for case in (
        *(Search(20_000, 20_000, features) for features in (3, 8, 12, 16, 32)),
        Search(20_000, 20_000, 32, data="clusters"),
        Search(20_000, 20_000, 32, data="surface"),
        Search(10_000, 10_000, 128, data="surface"),
        Search(10_000, 10_000, 64, data="digits"),
        Search(2000, 20_000, 128, data="one wide feature"),
        Search(2000, 20_000, 3, data="helix"),
        Search(100, 100_000, 3),
        Search(16, 20_000, 128),
        Search(10**6, 8, 3, 1),
        Search(1024, 1024, 64, 20, clouds=32),
    )
]
FUSED = [
    Row(knn(Cdist(20000, 10000, 3, 2), 4), 20),
    Row(knn(Cdist(16384, 4096, 128, 2), 1), 2.5),
    Row(knn(Cdist(4096, 4096, 64, 2), 20), 2),
    Row(softmin(Cdist(4096, 4096, 64, 2, root=False)), 6),
    Row(pdist(2048, 128), 4),
]


def sum_rows() -> Iterable[Row]:
    # KeOps gains nothing from wider vectors.
    scale = target_scale()
    small = KernelSum(10_000, 3)
    yield Row(small, 15 * scale, (KEOPS,))
    yield Row(replace(small, backward=True), 15 * scale, (KEOPS,))
    yield Row(replace(small, as_formula=True), 0.8, (BUILT_IN,))
    yield Row(KernelSum(4096, 64), 8)
    yield Row(KernelSum(8192, 8, vectors=16), 8)
    for points, features, both, least in (
        (10_000, 3, False, 20),
        (10_000, 3, True, 20),
        (4096, 64, False, 20),
        (4096, 64, True, 25),
    ):
        yield Row(brute_softmin(points, features, both), least * scale, (KEOPS,))


def fused_shape_rows() -> Iterable[Row]:
    for case in real_fused():
        too_slow = (KEOPS,) if case.matrix.terms() > 2**31 else ()
        yield Row(case, real_shape_target(case.matrix), without=too_slow)
