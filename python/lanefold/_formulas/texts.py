"""Built-in sums over pairs as formulas, from which PyTorch and JAX derive their derivatives."""

from collections.abc import Sequence

# The named metrics that a formula over pairs can call. The others read values when they are
# planned, or need a wider type or whole rows.
_CALLABLE = (
    "p_norm",
    "braycurtis",
    "canberra",
    "correlation",
    "cosine",
    "inner",
    "jensenshannon",
    "nan_euclidean",
)


def mask(places: Sequence[int]) -> int:
    return sum([1 << place for place in places])


def can_call(description: str) -> bool:
    return " " in description or description in _CALLABLE


def kernel_terms(kernel: str, features: int, lengthscales: int, values: int) -> str:
    """Its rows are x1 and the lengthscales. Its columns are x2, the values and those again."""
    return (
        f"1 0 0 0 row 0 {features} row 1 {lengthscales} column 0 {features} column 1 {values} "
        f"column 2 {lengthscales} call 1 {kernel} 0 4 0 2 1 4 times 5 3 = 1 6"
    )


def softmin_exponents(
    description: str, settings: Sequence[float], features: int, parameters: int
) -> tuple[str, list[float]]:
    """The text and the numbers of `(bias + shift - distance) / temperature`.

    Its rows are x1, the shift, the temperature and the parameters. Its columns are x2 and the bias.
    """
    is_formula = " " in description
    words = [len(description.split()), description]
    words += [0] if is_formula else [len(settings), *settings]
    numbers = list(settings) if is_formula else []
    text = (
        f"1 0 {parameters} {len(numbers)} row 0 {features} row 1 1 row 2 1 parameters "
        f"column 0 {features} column 1 1 call {' '.join([str(word) for word in words])} 3 0 4 3 "
        "at 1 0 at 2 0 at 5 0 + 9 7 - 10 6 / 11 8 constant -inf == 9 13 where 14 13 12 = 1 15"
    )
    return text, numbers
