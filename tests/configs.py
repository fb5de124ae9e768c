"""Short runs, and ways to compare them."""

import numpy as np
import tree
from ray.rllib.algorithms.ppo import PPOConfig

from rllib_trpe import TRPEConfig, TRPOConfig
from rllib_trpe.policies.checkpoint import read_policies


def trpe(seed=0, env="secret_room", env_config=None, **training):
    """One epoch per iteration."""
    config = TRPEConfig().environment(env, env_config=env_config or {}).training(**training)
    return config.reporting(min_sample_timesteps_per_iteration=0).debugging(seed=seed)


def trpo(seed=0, env="secret_room", env_config=None, **training):
    """One epoch per iteration."""
    config = TRPOConfig().environment(env, env_config=env_config or {}).training(**training)
    return config.reporting(min_sample_timesteps_per_iteration=0).debugging(seed=seed)


def ppo(seed=0, env="secret_room", env_config=None, **training):
    training = {"train_batch_size_per_learner": 200, "num_epochs": 2, **training}
    config = PPOConfig().environment(env, env_config=env_config or {}).training(**training)
    return config.env_runners(num_env_runners=0).debugging(seed=seed)


def same(first, second):
    """Whether two nests of arrays are equal bit for bit."""
    tree.assert_same_structure(first, second, check_types=False)
    return all(map(np.array_equal, tree.flatten(first), tree.flatten(second), strict=True))


def policy_weights(state):
    """A MultiRLModule's state without the critics."""
    return {
        policy: {name: value for name, value in own.items() if name.startswith("policy.")}
        for policy, own in state.items()
    }


def saved_weights(checkpoint):
    return {
        policy: {f"policy.{name}": value.numpy() for name, value in network.state_dict().items()}
        for policy, network in read_policies(checkpoint).networks.items()
    }
