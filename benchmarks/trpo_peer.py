"""Our TRPO beside sb3-contrib's on CartPole, with the same settings where both have them."""

import tempfile
import time

import gymnasium
import numpy as np
import sb3_contrib
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.harness import SEEDS, conclude, header, row, spread, start, train_to
from rllib_trpe import TRPOConfig, load_policies

TASK, MARKS, SCORED_EPISODES = "CartPole-v1", (10_000, 30_000, 60_000), 20
SHARED = {"gamma": 0.99, "cg_damping": 0.1}


def mean_return(act) -> float:
    env, total = gymnasium.make(TASK), 0.0
    for episode in range(SCORED_EPISODES):
        seen, done = env.reset(seed=10_000 + episode)[0], False
        while not done:
            seen, reward, terminated, truncated, _ = env.step(int(act(seen)))
            total, done = total + reward, terminated or truncated
    return total / SCORED_EPISODES


def ours(seed: int):
    """At each mark, the policy."""
    config = TRPOConfig().environment(TASK).debugging(seed=seed)
    config.training(lambda_=0.95, max_kl=0.01, cg_iterations=15, episodes_per_epoch=4, **SHARED)
    config.rl_module(model_config={"fcnet_activation": "tanh"})
    algorithm = config.reporting(min_sample_timesteps_per_iteration=0).build_algo()
    for mark in MARKS:
        train_to(algorithm, mark)
        with tempfile.TemporaryDirectory() as folder:
            policies = load_policies(algorithm.save_to_path(folder), seed)
        yield lambda seen, policies=policies: policies.act({"agent_0": seen})["agent_0"]


def theirs(seed: int):
    """The same. Two environments of 512 steps are about the batch that ours averages."""
    envs = make_vec_env(TASK, n_envs=2, seed=seed)
    settings = {"n_steps": 512, "gae_lambda": 0.95, "target_kl": 0.01, "cg_max_steps": 15, **SHARED}
    model = sb3_contrib.TRPO("MlpPolicy", envs, seed=seed, device="cpu", **settings)
    for mark in MARKS:
        model.learn(mark - model.num_timesteps, reset_num_timesteps=False)
        yield lambda seen: model.predict(seen)[0]


def main() -> None:
    start()
    header("", *(f"return at {mark:,} steps" for mark in MARKS), "seconds of training")
    finals = {}
    for name, learn in {"ours": ours, "sb3-contrib": theirs}.items():
        returns, seconds = [], 0.0
        for seed in SEEDS:
            began = time.perf_counter()
            for act in learn(seed):
                seconds += time.perf_counter() - began
                returns.append(mean_return(act))
                began = time.perf_counter()
        by_mark = np.reshape(returns, (len(SEEDS), len(MARKS))).T
        row(name, *(spread(one, ".0f") for one in by_mark), f"{seconds / len(SEEDS):.1f}")
        finals[name] = by_mark[-1].mean()
    conclude(
        ("final return against sb3-contrib's", finals["ours"] / finals["sb3-contrib"], ">=", 0.95)
    )


if __name__ == "__main__":
    main()
