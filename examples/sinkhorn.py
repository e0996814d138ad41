"""Entropic optimal transport between two clouds, by Sinkhorn's iteration on softmin."""

import math

import torch
from torch import Tensor

from lanefold.torch import softmin

TEMPERATURE = 1.0


def potential(x: Tensor, y: Tensor, other: Tensor) -> Tensor:
    """The potential on `x` that answers the one on `y`, for squared distances and equal weights."""
    bias = other - TEMPERATURE * math.log(len(y))
    result: Tensor = softmin(x, y, root=False, temperature=TEMPERATURE, bias=bias)
    return result


def transport_cost(x: Tensor, y: Tensor, rounds: int) -> tuple[Tensor, float]:
    """The cost, differentiable in `x`, and the largest relative error in a point's mass."""
    f, g = x.new_zeros(len(x)), y.new_zeros(len(y))
    with torch.no_grad():
        for _ in range(rounds):
            f = potential(x, y, g)
            g = potential(y, x, f)
    # At the optimum the potentials' own derivatives cancel, so only the last step is recorded.
    last = potential(x, y, g)
    error = ((f - last.detach()) / TEMPERATURE).expm1().abs().max()
    return last.mean() + g.mean(), error.item()


def main(points: int = 4096, rounds: int = 60) -> tuple[list[float], float]:
    torch.manual_seed(0)
    x = torch.randn(points, 2, requires_grad=True)
    y = x.detach()[torch.randperm(points)] + torch.tensor([1.0, -2.0])
    cost, error = transport_cost(x, y, rounds)
    (gradient,) = torch.autograd.grad(cost, x)
    shift = (-gradient.sum(0) / 2).tolist()
    print(f"Cost {cost.item():.3f}, with masses right to {error:.1e}")
    print(f"The gradient finds the shift ({shift[0]:.3f}, {shift[1]:.3f}); the true one is (1, -2)")
    return shift, error


if __name__ == "__main__":
    main()
