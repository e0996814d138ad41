"""Fits a cloud of points to a torus with the Chamfer loss, and never holds a distance matrix."""

import torch
from torch import Tensor

from lanefold.torch import knn


def chamfer(a: Tensor, b: Tensor) -> Tensor:
    """The mean squared distance to the nearest point of the other cloud, both ways."""
    there: Tensor = knn(a, b, 1, root=False)[0]
    back: Tensor = knn(b, a, 1, root=False)[0]
    return there.mean() + back.mean()


def torus(points: int) -> Tensor:
    around, across = 2 * torch.pi * torch.rand(2, points)
    radius = 2 + 0.5 * across.cos()
    return torch.stack([radius * around.cos(), radius * around.sin(), 0.5 * across.sin()], -1)


def main(points: int = 8192, steps: int = 100) -> tuple[float, float]:
    torch.manual_seed(0)
    target, cloud = torus(points), torch.randn(points, 3, requires_grad=True)
    optimizer = torch.optim.Adam([cloud], lr=0.05)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = chamfer(cloud, target)
        torch.autograd.backward(loss)
        optimizer.step()
        losses.append(loss.item())
    print(f"Chamfer loss of {points} points: {losses[0]:.4f}, then {losses[-1]:.4f}")
    return losses[0], losses[-1]


if __name__ == "__main__":
    main()
