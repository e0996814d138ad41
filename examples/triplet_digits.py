"""Learns an embedding of digits with an L1 triplet loss, once on each library's cdist."""

import statistics
import time
from collections.abc import Callable

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

import lanefold.torch

Cdist = Callable[[Tensor, Tensor, float], Tensor]
Digits = tuple[Tensor, Tensor]

BATCH, MARGIN = 256, 1.0


def triplet_loss(dist: Tensor, labels: Tensor) -> Tensor:
    """Each image's farthest match should be nearer than its nearest mismatch."""
    same = labels[:, None] == labels
    farthest_match = dist.masked_fill(~same, 0).max(1).values
    nearest_mismatch = dist.masked_fill(same, torch.inf).min(1).values
    return (farthest_match - nearest_mismatch + MARGIN).relu().mean()


def train(cdist: Cdist, known: Digits, unseen: Digits, steps: int) -> tuple[float, float]:
    """Returns the accuracy of the nearest known neighbour, and the median seconds a step."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    images, labels = known
    seconds = []
    for _ in range(steps):
        start = time.perf_counter()
        batch = torch.randperm(len(images))[:BATCH]
        points = model(images[batch])
        optimizer.zero_grad()
        torch.autograd.backward(triplet_loss(cdist(points, points, 1), labels[batch]))
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    with torch.no_grad():
        nearest = cdist(model(unseen[0]), model(images), 1).argmin(1)
    return (labels[nearest] == unseen[1]).float().mean().item(), statistics.median(seconds)


def main(steps: int = 300) -> dict[str, float]:
    pixels, digits = load_digits(return_X_y=True)
    images, labels = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(digits)
    held_out = torch.arange(len(images)) % 4 == 0
    known, unseen = ((images[rows], labels[rows]) for rows in (~held_out, held_out))
    libraries: dict[str, Cdist] = {"PyTorch": torch.cdist, "lanefold": lanefold.torch.cdist}
    accuracies = {}
    for name, cdist in libraries.items():
        accuracies[name], seconds = train(cdist, known, unseen, steps)
        print(f"{name:8}  accuracy {accuracies[name]:.1%}  {seconds * 1e3:.2f} ms a step")
    return accuracies


if __name__ == "__main__":
    main()
