"""Launches every kind of kernel on a card, for compute-sanitizer to watch.

With PYTORCH_NO_CUDA_MEMORY_CACHING=1 each tensor is an allocation of its own, whose bounds and
unwritten bytes the tool knows.
"""

import numpy as np
import torch
from kernel_paths import every_path, generated_paths

VARIANTS = [(np.float32, 2), (np.float64, 3), (np.float16, 1), (np.float32, 1.5)]


def main():
    rng = np.random.default_rng(0)
    chosen = every_path(torch.cuda.get_device_properties(0).multi_processor_count)
    generated = generated_paths()
    for name, path in chosen.items():
        takes_p = name not in generated and path.op in ("cdist", "cdist_backward", "vector_norm")
        # A block for each multiprocessor is slow under racecheck, and so is compiling.
        is_slow = path.launches == "tile" or name in generated or path.op == "kernel_matmul"
        for index, (dtype, p) in enumerate(VARIANTS[: 1 if is_slow else None]):
            inputs = [torch.from_numpy(x).cuda() for x in path.inputs(rng, dtype)]
            if index == 0:
                path.check_plan(inputs)
            results = path.function(*inputs, **({"p": p} if takes_p else {}) | path.keywords)
            for result in results if isinstance(results, tuple) else [results]:
                if result is not None:
                    result.cpu()  # Shows initcheck any value that was never written.
    print(f"Ran {len(chosen)} kernel paths.")


if __name__ == "__main__":
    main()
