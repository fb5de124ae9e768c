"""Time and memory per agent-step, as the team, the horizon and the batch grow."""

import tracemalloc

from torch.profiler import ProfilerActivity, profile

from benchmarks.harness import conclude, header, pin_to_one_core, rates, row, start
from rllib_trpe import TRPEConfig
from rllib_trpe.objectives.entropy import OBJECTIVES

# Agents, horizon and episodes.
SIZES = {
    "base": (2, 50, 20),
    "64 agents": (64, 50, 20),
    "horizon 500": (2, 500, 20),
    "200 episodes": (2, 50, 200),
}


def build(estimator: str, objective: str, agents: int, horizon: int, episodes: int):
    config = TRPEConfig().environment("secret_room", env_config={"num_agents": agents})
    config.training(
        estimator=estimator, objective=objective, horizon=horizon, episodes_per_epoch=episodes
    )
    if (estimator, objective) == ("plug_in", "joint"):
        config.training(bins=2)  # With 64 agents every joint cell would be new, which is refused.
    return config.reporting(min_sample_timesteps_per_iteration=0).debugging(seed=0).build_algo()


def peak_bytes(algorithm) -> int:
    """NumPy's and Python's peak during one epoch, plus torch's."""
    tracemalloc.start()
    algorithm.train()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as recorded:
        algorithm.train()
    held = most = 0
    for event in sorted(recorded.events(), key=lambda event: event.time_range.start):
        held += event.self_cpu_memory_usage
        most = max(most, held)
    return peak + most


def main() -> None:
    start()
    pin_to_one_core()
    header("estimator", "objective", *(f"{name}: µs, bytes" for name in SIZES))
    worst = {}
    for estimator in "plug_in", "knn":
        for objective in OBJECTIVES:
            algorithms = {name: build(estimator, objective, *size) for name, size in SIZES.items()}
            for algorithm in algorithms.values():
                algorithm.train()
            speeds = rates(algorithms, rounds=3, seconds=0.3)
            costs = {
                name: (
                    1e6 / speeds[name] / agents,
                    peak_bytes(algorithms[name]) / agents / horizon / episodes,
                )
                for name, (agents, horizon, episodes) in SIZES.items()
            }
            row(
                estimator, objective, *(f"{time:.2f}, {size:,.0f}" for time, size in costs.values())
            )
            for index, what in enumerate(["time", "memory"]):
                growth = max(cost[index] for cost in costs.values()) / costs["base"][index]
                worst[estimator, what] = max(worst.get((estimator, what), 0), growth)
    conclude(
        *(
            (f"plug-in {what}, worst growth", worst["plug_in", what], "<=", 2)
            for what in ("time", "memory")
        )
    )


if __name__ == "__main__":
    main()
