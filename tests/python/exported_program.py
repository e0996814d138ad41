"""The source of exported_program_1.pt2. Run at a release, it writes such a file."""

import sys

import torch

import lanefold as lf
import lanefold.torch as lt


def inputs():
    values = torch.arange(27.0, dtype=torch.float64).reshape(9, 3).sin()
    return values[:4].clone(), values[4:].clone(), torch.tensor([1.0, 2, 3], dtype=torch.float64)


class Calls(torch.nn.Module):
    def forward(self, x, y, w):
        def formula(u, v):
            return (w * abs(u - v)).sum() + u[0] * v[1]

        found = [
            lt.abs(x),
            lt.neg(x),
            lt.hypot(x, w),
            lt.cross(x, w),
            lt.sum(x, 0),
            lt.vector_norm(x, 3),
        ]
        for metric in 3.0, "cosine", formula, lf.metrics.minkowski(1.5, w):
            distances, (nearest, index) = lf.cdist(x, y, metric), lf.knn(x, y, 2, metric)
            found += [distances, nearest, index, lf.pdist(x, metric), lf.softmin(x, y, metric)]
            found += lf.knn(x, y, 2, metric, max_distance=1.5)
            found += lf.cdist_backward(distances, x, y, metric)
            found += lf.knn_backward(nearest, x, y, index, metric)
            found += lf.softmin_backward(x[:, 0], x, y, metric)[:2]
            found.append(lf.pdist_backward(lf.pdist(x), x, metric))
        found.append(lf.kernel_matmul(x, y, y, "matern32", lengthscale=w))
        found += [lf.pair_reduce(formula, x, y), *lf.pair_reduce(formula, x, y, "min")]
        found.append(lf.elementwise(lambda a, t: torch.tanh(a * w) + t)(x, 0.5))
        found.append(lf.reduction(lambda a: a * a, "logsumexp")(x, axis=1))
        return found


if __name__ == "__main__":
    program = torch.export.export(Calls(), inputs())
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It names this machine's files.
    torch.export.save(program, sys.argv[1])
