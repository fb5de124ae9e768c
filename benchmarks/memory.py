"""Resident memory over 10,000 epochs, with a report after each."""

import psutil

from benchmarks.harness import conclude, example, header, row, start


def main() -> None:
    start()
    algorithm = example(
        "secret_room/trpe_mixture", seed=0, min_sample_timesteps_per_iteration=0
    ).build_algo()
    header("epochs", "resident MB")
    sizes = []
    for epoch in range(1, 10_001):
        algorithm.train()
        if epoch in (100, 1000, 5000, 10_000):
            sizes.append(psutil.Process().memory_info().rss / 1e6)
            row(f"{epoch:,}", f"{sizes[-1]:.1f}")
    conclude(("growth after epoch 100, MB", max(sizes) - sizes[0], "<=", 5))


if __name__ == "__main__":
    main()
