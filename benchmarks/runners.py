"""Two remote runners against one, on an environment that dominates the time."""

import functools

import ray

from benchmarks.harness import conclude, header, rates, row, start
from benchmarks.other_environments import bare_spread
from rllib_trpe import TRPEConfig
from rllib_trpe.sampling.epoch import EpochSampler


@ray.remote(num_cpus=0)
class Bare:
    """Stepping with nothing around it, which shows what a second core gives on this machine."""

    def play(self) -> int:
        episode = bare_spread()
        return sum(episode() for _ in range(80))


def play(players: list) -> int:
    return sum(ray.get([player.play.remote() for player in players]))


def sample(algorithm) -> int:
    return EpochSampler(algorithm.env_runner_group).sample(0)[0].env_steps()


def main() -> None:
    start(num_cpus=3)  # Both algorithms stay built, and take turns.
    config = TRPEConfig().environment("mpe2.simple_spread_v4").training(state_features=[2, 3])
    jobs, players = {}, [Bare.remote(), Bare.remote()]
    for n in 1, 2:
        algorithm = config.env_runners(num_env_runners=n).debugging(seed=0).build_algo()
        jobs["sampling", n] = functools.partial(sample, algorithm)
        jobs["training", n], jobs["bare", n] = algorithm, functools.partial(play, players[:n])
    play(players)
    speeds = rates(jobs, rounds=15, seconds=0.5)
    header("env steps per second on simple_spread", "one process", "two", "ratio")
    ratios = {name: speeds[name, 2] / speeds[name, 1] for name in ("bare", "sampling", "training")}
    for name, ratio in ratios.items():
        row(name, f"{speeds[name, 1]:,.0f}", f"{speeds[name, 2]:,.0f}", f"{ratio:.2f}")
    conclude(("two runners' sampling against one's", ratios["sampling"], ">=", 1.7))


if __name__ == "__main__":
    main()
