"""Every case of the benchmark, with its target."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf

import lanefold as lf

from .cases.cdist import Autograd, Cdist
from .cases.formulas import DOT, SQUARES, FirstCall, MetricMatrix, Swiglu
from .cases.front_ends import COUNTING, ScipyCall, Through
from .cases.fused import Fused, knn, pdist, softmin
from .cases.kernels import KernelSum
from .cases.neighbours import Search
from .cases.operators import IN_CACHE, Expression, Operation
from .peers.fused import TREE_FEATURES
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
    SKLEARN,
    TORCH,
    TORCH_EXACT,
)
from .report import Section, planned_thread_cells, scratch_cells
from .runner import ONE_THREAD, Row

NORMS = (1, inf, 2, 3, 1.7)
STREAMING = 2**24


@dataclass(frozen=True)
class Suite:
    summary: str
    sections: list[Section]
    on_card: bool = False


def suite(summary: str, title: str, note: str, rows: Iterable[Row]) -> Suite:
    return Suite(summary, [Section(title, note, list(rows))])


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


def autograd_rows() -> Iterable[Row]:
    small = [Cdist(64, 64, 128, p, backward=True, data="with itself") for p in (1, 2)]
    for case, least in *HEADLINE, *((case, 1) for case in (*small, Cdist(900, 20, 4, 1))):
        yield Row(Autograd(**vars(case)), least)
    yield Row(Autograd(8, 8, 4, 2, backward=True), 0.7)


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
    yield Row(prints, without=(FAISS,))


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
    Row(MetricMatrix("cosine"), 1),
    Row(MetricMatrix("canberra"), 3, (JAX,)),
    Row(MetricMatrix("braycurtis"), 8, (COMPILED,)),
    Row(MetricMatrix("jensenshannon"), 30, (SCIPY,)),
    Row(MetricMatrix("packed_jaccard", features=2048), 1, (NUMKONG,)),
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
# The screen's targets are those for a processor without VNNI.
NEIGHBOURS = [
    Row(SCAN, 2.5, TREES),
    Row(replace(SCAN, data="clusters"), 2.5, TREES),
    Row(replace(SCAN, data="surface"), 2.5, TREES),
    Row(Search(10**6, 10**6, 3), 4, (PYKDTREE,), without=(SCIPY,)),
    Row(Search(50_000, 50_000, 8), 3, TREES, without=(FAISS,)),
    Row(Search(16384, 16384, 3, 1, clouds=48), 3, (PYKDTREE,), without=(SCIPY,)),
    Row(Search(1024, 1024, 3, 20, clouds=32), 3, (PYKDTREE,), without=(SCIPY,)),
    Row(Search(200_000, 200_000, 3, data="cube", within=30), 2, (SCIPY,)),
    Row(Search(2000, 100_000, 128, 10), 1.8, (FAISS,)),
    Row(Search(2000, 100_000, 128, 10, data="clusters"), None, (FAISS,)),
    Row(Search(16384, 4096, 128, 1), 1.8, (FAISS,)),
    Row(Search(1000, 100_000, 768, 10), 1.8, (FAISS,)),
    Row(Search(1797, 1797, 64, 10, data="digits"), None, (FAISS,)),
    Row(Search(1, 8000, 384, 10), 1, (FAISS,)),
    Row(Search(1, 100_000, 768, 10, is_indexed=True), 3, (FAISS,)),
    Row(Search(1, 8000, 384, 10, is_indexed=True), 2, (FAISS,)),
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
    scale = 1 if lf.info()["cpu_target"] == "avx512" else 2 / 3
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
        yield Row(
            softmin(Cdist(points, points, features, 2, both, root=False)), least * scale, (KEOPS,)
        )


def softmin_cliff_rows() -> Iterable[Row]:
    for features in 3, 64:
        twin = softmin(Cdist(2000, 2000, features, 2, backward=True))
        yield Row(replace(twin, temperature=0.02), twin=twin, most=3)
        yield Row(softmin(replace(twin.matrix, data="one NaN row")), twin=twin, most=3)


def front_end_sections() -> list[Section]:
    metrics = "braycurtis canberra chebyshev cityblock correlation cosine euclidean jensenshannon"
    metrics += " mahalanobis minkowski seuclidean sqeuclidean"
    searches = Search(100_000, 100_000, 3), Search(20_000, 20_000, 16), Search(5000, 50_000, 128)
    large = MetricMatrix("cosine", 4096, 768), Search(8000, 100_000, 128), KernelSum(50_000, 3)
    return [
        Section(
            "lanefold.scipy.cdist",
            "On float64, or for the counting metrics on bools.",
            [Row(ScipyCall(name), 5, (SCIPY,)) for name in (*metrics.split(), *COUNTING)],
        ),
        Section(
            "NearestNeighbors",
            "fit and kneighbors, against the fastest of scikit-learn's algorithms.",
            [Row(Through("NearestNeighbors", case), 2, (SKLEARN,)) for case in searches],
        ),
        Section(
            "JAX and Dask",
            "The twin is the call on NumPy arrays. Dask has two chunks on each side.",
            [
                Row(Through("jax.jit", case), twin=Through("NumPy", case), most=1.2)
                for case in (MetricMatrix("cosine"), *large)
            ]
            + [Row(Through("Dask", case), twin=Through("NumPy", case), most=1.2) for case in large],
        ),
    ]


def fused_shape_rows() -> Iterable[Row]:
    for case in real_fused():
        too_slow = (KEOPS,) if case.matrix.terms() > 2**31 else ()
        yield Row(case, real_shape_target(case.matrix), without=too_slow)


def card_sections() -> list[Section]:
    flat, square, triples = (2**28,), (2**14, 2**14), (2**28 // 3, 3)
    large, flat_points = Cdist(8192, 8192, 128, 2), Cdist(16384, 16384, 3, 2)
    backward, dtypes = Cdist(4096, 4096, 128, 1, backward=True), ("float16", "float64")
    streaming = [
        Operation("hypot", flat),
        Operation("abs", flat),
        Operation("abs", flat, "complex64"),
        Operation("neg", flat),
        Operation("cross", triples),
        *(Operation("sum", square, axis=axis) for axis in (None, 0, 1)),
    ]
    targets = [
        *(Row(case, share=0.85) for case in streaming),
        *(Row(replace(large, p=p), share=0.6) for p in (1, 2, inf)),
        *(Row(replace(flat_points, p=p), share=0.7) for p in (1, 2)),
        Row(backward, 10),
        *(Row(Cdist(7200, 176, 4, 1), 1, (COMPILED,), graph=graph) for graph in (False, True)),
        *(Row(softmin(Cdist(50_000, 50_000, 3, 2, both, root=False))) for both in (False, True)),
        *(Row(KernelSum(50_000, 3, backward=both)) for both in (False, True)),
        Row(knn(Cdist(100_000, 100_000, 3, 2), 8)),
    ]
    others = [
        *(Operation("hypot", flat, dtype) for dtype in dtypes),
        *(Operation("sum", square, dtype, axis=1) for dtype in dtypes),
        Operation("sum", triples, axis=1),
        *(Operation("vector_norm", square, axis=axis) for axis in (None, 0, 1)),
        *(replace(large, p=p) for p in (3, 1.7)),
        *(replace(large, p=p, dtype=dtype) for dtype in dtypes for p in (1, 2)),
        *(replace(backward, p=p) for p in (2, inf, 3, 1.7)),
        *(replace(backward, p=2, dtype=dtype) for dtype in dtypes),
        *(
            MetricMatrix(metric, 8192)
            for metric in (SQUARES, "cosine", "canberra", "jensenshannon")
        ),
        *real_distances(on_card=True),
        *real_fused(on_card=True),
    ]

    def named(row: Row) -> Row:
        is_bare = isinstance(row.case, Cdist) and not row.case.use
        return replace(row, prefix="cdist " if is_bare else "")

    return [
        Section("CUDA targets", CARD_NOTE, [named(row) for row in targets]),
        Section("CUDA: other norms, dtypes and shapes", "", [named(Row(case)) for case in others]),
    ]


CDIST_NOTE = (
    "PyTorch's exact mode differs from its default only at p=2. SciPy uses one thread and float64."
    " torch.compile and JAX compile the broadcast expression for each shape, outside the timing."
    " NumKong gives float64. The limit counts a power other than 2 as free."
)
FUSED_NOTE = (
    "All at p=2. PyTorch runs cdist and then topk or logsumexp, or its pdist; both ways, it reduces"
    " one matrix along each axis. The other libraries run the forward cases that have no batch, and"
    f" their times include building any index. SciPy's k-d tree runs up to {TREE_FEATURES}"
    " features. The limit is the time that forming each squared difference once would take."
)
MEMORY_NOTE = (
    " The limit is the measured copy rate, or the read rate where next to nothing is written, and"
    " is shown where the data outgrow the cache."
)
SCRATCH_NOTE = (
    "The peak growth of resident memory beyond inputs and outputs, in a fresh process, and the"
    " workspace that lf.explain reports. The first pass may keep a buffer that the second uses, so"
    " the two together must be inside the bound."
)
CARD_NOTE = (
    "Times come from CUDA events around back-to-back calls from Python, so a small case shows the"
    " cost of the call, which graph replays leave out. The limit is the bytes moved at the copy"
    " rate or, for distances, the longer of two instructions a term and the memory traffic. It"
    " counts float64 at half the float32 rate, and for knn and softmin only the forward"
    " differences. PyTorch is left out where it lacks the dtype or could not store the matrix."
)
LARGE = Cdist(200_000, 200_000, 3, 2, backward=True)

DEFAULT_SUITES = {
    "headline": suite(
        "each norm against PyTorch and SciPy, with and without gradients",
        "cdist against its peers",
        CDIST_NOTE,
        (Row(case, least) for case, least in HEADLINE),
    ),
    "shapes": suite(
        "shapes from real uses, against PyTorch and SciPy",
        "cdist on shapes from real uses",
        CDIST_NOTE,
        (Row(case, real_shape_target(case)) for case in real_distances()),
    ),
    "dtypes": suite(
        "float16, bfloat16 and float64 against float32",
        "Other dtypes",
        "The twin is the same case in float32.",
        dtype_rows(),
    ),
    "special": suite(
        "identical rows, one NaN row and p=50 against ordinary data",
        "Special values",
        "The twin has normal data. For p=50 it is p=3.5, an ordinary use of that kernel.",
        special_rows(),
    ),
    "threads": suite("two threads against one", "Thread scaling", "", thread_rows()),
    "growth": suite(
        "ten times the pairs against the usual size",
        "Ten times the pairs",
        "The twin is 1024×1024 with the same features.",
        growth_rows(),
    ),
    "scratch": Suite(
        "scratch memory against its bound, at the usual size and ten times the pairs",
        [Section("Scratch memory", SCRATCH_NOTE, list(scratch_rows()), scratch_cells)],
    ),
    "cliffs": Suite(
        "subnormal numbers, tiny batch entries, mixed dtypes and many rows, against ordinary twins",
        [
            Section(
                "Cliffs",
                "The twin has normal data of one dtype. For tiny entries it is the forward call.",
                list(cliff_rows()),
            ),
            Section(
                "Threads as rows grow",
                "What a backward plan takes of 64 threads.",
                [Row(Cdist(n, n, m, 2, True)) for m in (3, 16, 128) for n in (4096, 60_000)],
                planned_thread_cells,
            ),
        ],
    ),
    "autograd": suite(
        "lanefold.torch.cdist through autograd, between PyTorch's threaded operators",
        "cdist through autograd",
        "The inputs require gradients in every case. Before each timed call, one of PyTorch's own"
        " operators runs on all threads and leaves its workers spinning.",
        autograd_rows(),
    ),
    "operators": Suite(
        "hypot, abs, neg, cross, reductions and a fused expression against their peers",
        [
            Section(
                "Elementwise operators, cross and reductions",
                "Into a ready output where the call takes one. NumPy uses one thread. The call on 8"
                " elements measures overhead, in a tight loop." + MEMORY_NOTE,
                OPERATIONS,
            ),
            Section(
                "A user's fused expression",
                "sqrt(a*a + b*b) * c, into a ready output. lanefold's is written in C++ and called"
                " through ctypes." + MEMORY_NOTE,
                EXPRESSIONS,
            ),
        ],
    ),
    "formulas": suite(
        "Python formulas and the other metrics, each against the usual tool for it",
        "Formulas and metrics",
        "JAX, NumKong and KeOps come with --all-peers. Interpreted is as with LANEFOLD_JIT=0.",
        FORMULAS,
    ),
    "fused": suite(
        "knn, softmin and pdist against PyTorch and specialised libraries",
        "Fused distances",
        FUSED_NOTE,
        FUSED,
    ),
    "fused_shapes": suite(
        "knn and softmin on shapes from real uses",
        "Fused distances on shapes from real uses",
        FUSED_NOTE,
        fused_shape_rows(),
    ),
}
# These take minutes or need a card.
NAMED_SUITES = {
    "tuning": Suite(
        "the p-norms against the machine's limits, and a set against itself",
        [
            Section("cdist against the limits", "", list(limit_rows())),
            Section("A set against itself", "The twin has two sets.", list(itself_rows())),
        ],
    ),
    "other_shapes": suite(
        "the other metrics, kernels and searches on shapes from real uses",
        "Other calls on shapes from real uses",
        "The twin is Euclidean or Gaussian, and not packed. For the surface it has a tenth of the"
        " points.",
        other_shape_rows(),
    ),
    "neighbours": Suite(
        "knn, radius and Index against k-d trees and Faiss, and auto against each method",
        [
            Section("Neighbours", "pykdtree and Faiss come with --all-peers.", NEIGHBOURS),
            Section("The choice of a method", "lanefold's time is that of auto.", CHOICES),
        ],
    ),
    "sums": Suite(
        "kernel_matmul, pair_reduce and softmin against KeOps and PyTorch",
        [
            Section(
                "Sums over pairs",
                "KeOps comes with --all-peers. PyTorch stores the matrix.",
                list(sum_rows()),
            ),
            Section(
                "Cliffs of softmin",
                "The twin has normal data and temperature 1.",
                list(softmin_cliff_rows()),
            ),
        ],
    ),
    "front_ends": Suite(
        "the front ends for SciPy, scikit-learn, JAX and Dask", front_end_sections()
    ),
    "fused_memory": Suite(
        "peak memory of knn and softmin where the matrix would take 160 GB",
        [
            Section(
                "Memory of fused distances",
                SCRATCH_NOTE,
                [Row(case, most_bytes=100e6) for case in (knn(LARGE, 4), softmin(LARGE))],
                scratch_cells,
            )
        ],
    ),
    "gpu": Suite(
        "every operator on a CUDA card, against its limits and PyTorch", card_sections(), True
    ),
}
