"""One small game, written in each of the ways that people write environments."""

import random

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from rllib_trpe.envs import BatchedEnv, Step

SEED_INDEX = 2


class Line(ParallelEnv):
    """Two agents drift along a line. Each observes its position, the time and the reset's seed."""

    metadata = {"name": "line"}  # noqa: RUF012
    possible_agents = ("b", "a")  # Not in alphabetical order.
    render_mode = None

    def __init__(self, length=6):
        self.length, self.world, self.level = length, {}, 0

    def observation_space(self, agent):
        return Box(-np.inf, np.inf, (3,), np.float64)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.world.update(seed=seed or 0, time=0, positions=dict.fromkeys(self.agents, 0.0))
        self.seed_noise(seed)
        return self.observe(), {agent: {"time": 0} for agent in self.agents}

    def step(self, actions):
        self.world["time"] += 1
        for agent in self.possible_agents:
            self.world["positions"][agent] += 2 * int(actions[agent]) - 1 + self.draw_noise()
        is_terminated = max(self.world["positions"].values()) > 3.5
        is_truncated = not is_terminated and self.world["time"] >= self.length
        agents, self.agents = self.agents, [] if is_terminated or is_truncated else self.agents
        return (
            self.observe(),
            {agent: self.get_reward(actions[agent]) for agent in agents},
            dict.fromkeys(agents, is_terminated),
            dict.fromkeys(agents, is_truncated),
            {a: {"time": self.world["time"], "is_success": is_terminated} for a in agents},
        )

    def observe(self):
        world = self.world
        return {
            agent: np.array([position, world["time"], world["seed"]])
            for agent, position in world["positions"].items()
        }

    def seed_noise(self, seed):
        self.world["rng"] = np.random.default_rng(seed)

    def draw_noise(self):
        return self.world["rng"].uniform(-0.1, 0.1)

    def get_reward(self, action):
        return float(action) + self.level

    def set_level(self, level):
        self.level = level


class SharedStateLine(Line):
    """Every instance is a handle on one simulator."""

    simulator = {}  # noqa: RUF012

    def __init__(self, length=6):
        super().__init__(length)
        self.world = SharedStateLine.simulator


class GloballySeededLine(Line):
    def seed_noise(self, seed):
        random.seed(seed)

    def draw_noise(self):
        return random.uniform(-0.1, 0.1)


class GlobalNoiseLine(GloballySeededLine):
    def seed_noise(self, seed):
        pass


class UnseededLine(Line):
    def seed_noise(self, seed):
        super().seed_noise(None)


class ExclusiveLine(Line):
    """A second instance cannot be opened while the first is."""

    open_count = 0

    def __init__(self, length=6):
        if type(self).open_count:
            raise RuntimeError("the simulator is already running")
        type(self).open_count += 1
        super().__init__(length)

    def close(self):
        type(self).open_count -= 1


class OncePerProcessLine(ExclusiveLine):
    """Not even after the first has been closed."""

    open_count = 0

    def close(self):
        pass


class ArrayRewardLine(Line):
    def get_reward(self, action):
        return np.array([super().get_reward(action)])


class BonusWrapper(ParallelPettingZooEnv):
    def step(self, action_dict):
        observations, rewards, *others = super().step(action_dict)
        return observations, {agent: reward + 100 for agent, reward in rewards.items()}, *others


class GymnasiumBonusWrapper(gymnasium.Wrapper):
    def step(self, action):
        observations, rewards, *others = self.env.step(action)
        return observations, {agent: reward + 100 for agent, reward in rewards.items()}, *others


class Relay(ParallelEnv):
    """`first` chooses and leaves. Two steps later, both agents get its choice as their reward."""

    metadata = {"name": "relay"}  # noqa: RUF012
    possible_agents = ("first", "second")

    def observation_space(self, agent):
        return Discrete(4)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.time += 1
        self.choice = float(actions["first"]) if self.time == 1 else self.choice
        agents, is_over = self.agents, self.time == 3
        self.agents = [] if is_over else ["second"]
        return (
            dict.fromkeys(agents, self.time),
            dict.fromkeys(self.possible_agents, self.choice * is_over),
            {agent: agent not in self.agents for agent in agents},
            dict.fromkeys(agents, False),
            {agent: {"left_at": self.time} for agent in agents},
        )


class StaggeredExit(BatchedEnv):
    """Agent i terminates after 2 + 2i steps. Each observes the time, in a Dict."""

    agents = ("early", "late")
    observation_spaces = dict.fromkeys(agents, Dict(time=Discrete(9), zero=Discrete(1)))
    action_spaces = dict.fromkeys(agents, Discrete(2))

    def reset(self, episodes, rng):
        self.time, self.acting = 0, np.ones((2, episodes), bool)
        return np.zeros((2, episodes, 2), int)

    def step(self, actions):
        self.time += 1
        rewards = self.acting.astype(float)
        self.acting = self.acting & (self.time < np.array([[2], [4]]))
        return Step(np.tile([self.time, 0], (*rewards.shape, 1)), rewards, ~self.acting)


class ActionEcho(gymnasium.Env):
    """One step, whose reward is the action that arrives."""

    observation_space = Discrete(1)

    def __init__(self, low=0.0, high=1e6):
        self.action_space = Box(low, high, (1,), np.float64)

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, float(action[0]), True, False, {}
