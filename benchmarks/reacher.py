"""Pre-training and fine-tuning on reacher, and its speed against stock PPO on MaMuJoCo's."""

import tempfile

import numpy as np
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune import register_env

from benchmarks.harness import (
    MAMUJOCO,
    SEEDS,
    conclude,
    example,
    fresh_episodes,
    header,
    pin_to_one_core,
    rates,
    row,
    spread,
    start,
    train_to,
)
from rllib_trpe.envs.reacher import DIAGONAL, LINKS
from rllib_trpe.imports import imported

GOALS = DIAGONAL * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])


def measure(algorithm) -> tuple[float, float]:
    """The mixture entropy, and the share of episodes that touch the least touched goal."""
    episodes = fresh_episodes(algorithm, 500)
    shoulder, elbow = (seen[:, 1:] @ [1, 1j] for seen in episodes.observations)
    tips = shoulder * (LINKS[0] + LINKS[1] * elbow)
    touched = (np.abs(tips[..., None] - GOALS) <= 0.05).any(axis=1).mean(axis=0)
    return algorithm.env_runner.meter.gains(episodes)["mixture"].sum() / 500, touched.min()


def fine_tuned(method: str, checkpoint: str | None, seed: int, **settings) -> float:
    """Steps on the goal per episode, after 50k steps of fine-tuning."""
    goal = GOALS[seed % 4]
    options = {"env_config": {"goal": (float(goal.real), float(goal.imag))}, "seed": seed}
    algorithm = example(
        f"reacher/{method}_pretrained",
        checkpoint,
        min_sample_timesteps_per_iteration=10_000,
        **options | settings,
    ).build_algo()
    train_to(algorithm, 50_000)
    return fresh_episodes(algorithm, 100).rewards[0].sum(axis=-1).mean()


def stock_ppo() -> PPOConfig:
    make = imported(MAMUJOCO).parallel_env
    register_env("mamujoco", lambda _: ParallelPettingZooEnv(make("Reacher", "2x1")))
    config = PPOConfig().environment("mamujoco")
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=32)
    config.multi_agent(policies={"agent_0", "agent_1"}, policy_mapping_fn=lambda agent, *_: agent)
    config.rl_module(model_config={"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"})
    return config.training(train_batch_size_per_learner=3200, num_epochs=4, minibatch_size=800)


def main() -> None:
    start()
    pin_to_one_core()
    before, after, returns = [], [], {}
    for seed in SEEDS:
        algorithm = example("reacher/trpe_mixture", seed=seed).build_algo()
        before.append(measure(algorithm))
        train_to(algorithm, 100_000)
        after.append(measure(algorithm))
        with tempfile.TemporaryDirectory() as folder:
            starts = {"pre-trained": algorithm.save_to_path(folder), "scratch": None}
            for method in "trpo", "ppo":
                for name, checkpoint in starts.items():
                    returns.setdefault((method.upper(), name), []).append(
                        fine_tuned(method, checkpoint, seed)
                    )
        remembering = fine_tuned("trpo", None, seed, recurrent=True, critic_steps=25)
        returns.setdefault(("TRPO", "scratch, recurrent"), []).append(remembering)
    header("", "mixture", "episodes that touch the worst diagonal")
    for name, figures in {"untrained": before, "100,000 steps": after}.items():
        row(name, *(spread(one, ".3f") for one in np.transpose(figures)))
    header("method", "start", "steps on the goal after 50,000 of fine-tuning")
    for names, values in returns.items():
        row(*names, spread(values, ".0f"))

    same_batch = example("reacher/trpe_mixture", episodes_per_epoch=32)
    speeds = rates({"PPO on MaMuJoCo": stock_ppo().build_algo(), "TRPE": same_batch.build_algo()})
    header("", "env steps per second")
    for name, value in speeds.items():
        row(name, f"{value:,.0f}")
    conclude(
        ("mixture, worst seed", np.min(after, axis=0)[0], ">=", 3.22),
        ("worst diagonal, worst seed", np.min(after, axis=0)[1], ">=", 0.9),
        ("TRPE against PPO", speeds["TRPE"] / speeds["PPO on MaMuJoCo"], ">=", 8),
    )


if __name__ == "__main__":
    main()
