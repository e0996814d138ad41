"""The suites: which rows each prints, under which titles and notes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import inf

from .cases.cdist import Cdist
from .cases.formulas import DOT, SQUARES, MetricMatrix
from .cases.front_ends import COUNTING, ScipyCall, Through
from .cases.fused import brute_softmin, knn, softmin
from .cases.gradients import Gradients
from .cases.kernels import KernelSum
from .cases.neighbours import Search
from .cases.operators import Operation
from .cluster_rows import cluster_growth_rows, cluster_rows
from .geometry_rows import geometry_rows, periodic_rows
from .index_rows import index_rows, index_twin_rows
from .peers.fused import TREE_FEATURES
from .peers.registry import (
    COMPILED,
    SCIPY,
    SKLEARN,
)
from .peers.skipping import BRUTE_ROWS, WHOLE_ROWS
from .report import Section, planned_thread_cells, scratch_cells
from .rows import (
    CHOICES,
    EXPRESSIONS,
    FORMULAS,
    FUSED,
    HEADLINE,
    NEIGHBOURS,
    OPERATIONS,
    autograd_rows,
    cliff_rows,
    dtype_rows,
    filter_cliff_rows,
    formula_cliff_rows,
    fused_shape_rows,
    gradient_route_rows,
    gradient_rows,
    growth_rows,
    itself_rows,
    limit_rows,
    other_shape_rows,
    real_distances,
    real_fused,
    real_shape_target,
    scratch_rows,
    special_rows,
    sum_rows,
    thread_rows,
)
from .runner import Row
from .skipping_rows import brute_rows, density_rows, method_rows, peer_rows, twin_rows


@dataclass(frozen=True)
class Suite:
    summary: str
    sections: list[Section]
    on_card: bool = False


def suite(summary: str, title: str, note: str, rows: Iterable[Row]) -> Suite:
    return Suite(summary, [Section(title, note, list(rows))])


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


def skipping_sections() -> list[Section]:
    sampled = f"Over {WHOLE_ROWS} points, brute is timed on {BRUTE_ROWS} rows and scaled up to all."
    return [
        Section(
            "Sums that skip, against their peers",
            "Each point against all, in the unit cube and with positive values unless named. Times"
            " include building and planning. FINUFFT and vesin come with --all-peers. FINUFFT has"
            " the quickest set-up with an error of 1e-4, or 2e-5 at lengthscale 0.1. The atoms have"
            " density 0.84 and cutoff 2.5; lanefold gives energies and forces, and vesin only lists"
            " each pair once. scikit-learn uses one thread.",
            list(peer_rows()),
        ),
        Section(
            "Sums that skip, against brute force",
            f"{sampled} Here 'backward' is the forward call and the gradient for x1.",
            list(brute_rows()),
        ),
        Section(
            "Sums that skip, on other data and through other libraries",
            "The twin has the cube, one positive vector and NumPy arrays of float32. For a gradient"
            " it goes through autograd.",
            list(twin_rows()),
        ),
        Section(
            "Ten times the points",
            "The twin has a tenth of the points, with as many in reach of each.",
            list(density_rows()),
        ),
        Section(
            "The choice of a method for a sum",
            f"lanefold's time is that of auto. {sampled}",
            list(method_rows()),
        ),
    ]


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
        *(Row(brute_softmin(50_000, 3, both)) for both in (False, True)),
        *(Row(KernelSum(50_000, 3, backward=both)) for both in (False, True)),
        *(Row(knn(Cdist(n, n, 3, 2), k)) for n in (10_000, 100_000) for k in (8, 32)),
        *(Row(MetricMatrix(name, 8192), twin=large, most=1.5) for name in ("cosine", "inner", DOT)),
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
        *(MetricMatrix(metric, 8192) for metric in (SQUARES, "canberra", "jensenshannon")),
        *(Gradients(metric, 4096) for metric in ("cosine", "inner", "canberra")),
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
        "awkward values, data, shapes and dtypes, against ordinary twins",
        [
            Section(
                "Cliffs",
                "The twin has normal data of one dtype. For tiny entries it is the forward call.",
                list(cliff_rows()),
            ),
            Section(
                "Cliffs of searches",
                "The twin is brute force, or has a box of 10, or no NaN.",
                list(filter_cliff_rows()),
            ),
            Section(
                "Cliffs of formulas and sums",
                "The twin has sets of 16, or normal data and temperature 1.",
                list(formula_cliff_rows()),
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
    "gradients": Suite(
        "the gradients of cdist under each kind of metric, and through autograd and jax.jit",
        [
            Section(
                "Gradients of cdist",
                "NumPy has two matrix products. The twin is the forward call, or for cosine p=2, or"
                " for float64 float32.",
                list(gradient_rows()),
            ),
            Section(
                "Gradients through other libraries and in 16 bits",
                "The twin has NumPy arrays of float32.",
                list(gradient_route_rows()),
            ),
        ],
    ),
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
        "kernel_matmul, pair_reduce and softmin over every pair, against KeOps and PyTorch",
        [
            Section(
                "Sums over pairs",
                "KeOps comes with --all-peers. PyTorch stores the matrix.",
                list(sum_rows()),
            ),
        ],
    ),
    "skipping": Suite(
        "sums that leave pairs out, against FINUFFT, vesin, scikit-learn and brute force",
        skipping_sections(),
    ),
    "geometry": Suite(
        "pairs, count_within, KDTree and farthest_points, against vesin, SciPy and torch-quickfps",
        [
            Section(
                "Point clouds and atoms",
                "vesin and torch-quickfps come with --all-peers. Atoms have the cutoff 5, and the"
                " large sets are diamond. SciPy and torch-quickfps have their quickest trees.",
                list(geometry_rows()),
            ),
            Section("A periodic box", "The twin is in open space.", list(periodic_rows())),
        ],
    ),
    "clusters": Suite(
        "spanning trees, HDBSCAN, DBSCAN, k-means and silhouettes, against the quickest of each",
        [
            Section("Clustering", "Most peers come with --all-peers.", list(cluster_rows())),
            Section("Ten times the rows", "The twin has a tenth.", list(cluster_growth_rows())),
        ],
    ),
    "indexes": Suite(
        "an Index that filters, changes and saves, and sparse rows, against Faiss and sp-matmul-rs",
        [
            Section(
                "An Index, and sparse rows",
                "The peers come with --all-peers. The names are those that Python's library and its"
                " packages define. lanefold lists each of their pairs once.",
                list(index_rows()),
            ),
            Section(
                "Filters, bytes and changes",
                "The twin has no filter, or float32, or only the searches.",
                list(index_twin_rows()),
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
