"""Small environments whose right answers can be worked out."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from pettingzoo import ParallelEnv

from rllib_trpe.envs import BatchedEnv, Step


class Corridor(ParallelEnv):
    """Two walkers on five cells. Action 1 steps right and 0 left. Reaching cell 4 pays and ends."""

    def __init__(self, ends=True, fail_at=None, bad_cell=None):
        self.metadata = {"name": "corridor"}
        self.possible_agents = ["left", "right"]
        self.ends, self.fail_at, self.bad_cell = ends, fail_at, bad_cell
        self.buffer = {agent: np.zeros((), int) for agent in self.possible_agents}

    def observation_space(self, agent):
        return Discrete(5)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        for cell in self.buffer.values():
            cell[...] = 0
        return dict(self.buffer), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.time += 1
        if self.time == self.fail_at:
            raise RuntimeError("the corridor caved in")
        for agent, cell in self.buffer.items():
            cell[...] = self.bad_cell or np.clip(cell + 2 * actions[agent] - 1, 0, 4)
        done = self.ends and any(cell == 4 for cell in self.buffer.values())
        agents, self.agents = self.agents, [] if done else self.agents
        outcome = (float(done), done, False, {})
        return dict(self.buffer), *(dict.fromkeys(agents, value) for value in outcome)


class Aim(BatchedEnv):
    """One step. The agent sees a target in [1, 3] and is paid for an action in [0, 4] near it."""

    agents = ("archer",)
    horizon = 1

    def __init__(self):
        self.observation_spaces = {"archer": Box(1.0, 3.0, (1,))}
        self.action_spaces = {"archer": Box(0.0, 4.0, (1,))}

    def reset(self, episodes, rng):
        self.targets = rng.uniform(1, 3, (1, episodes, 1)).astype(np.float32)
        return self.targets

    def step(self, actions):
        actions = np.asarray(actions)
        assert ((actions >= 0) & (actions <= 4)).all()
        rewards = -np.abs(actions - self.targets)[..., 0]
        return Step(self.targets, rewards, terminated=np.ones(rewards.shape[1], bool))


class Ring(BatchedEnv):
    """Two agents on a ring of three cells. Action 1 moves on, but not onto the other's cell."""

    agents = ("a", "b")
    horizon = 4

    def __init__(self, ends=False):
        self.ends = ends
        self.observation_spaces = dict.fromkeys(self.agents, Discrete(3))
        self.action_spaces = dict.fromkeys(self.agents, Discrete(2))

    def reset(self, episodes, rng):
        self.cells = np.repeat([[0], [1]], episodes, axis=1)
        return self.cells

    def step(self, actions):
        targets = (self.cells + actions) % 3
        self.cells = np.where(targets == self.cells[::-1], self.cells, targets)
        terminated = self.cells[1] == 0 if self.ends else None
        return Step(self.cells, np.zeros(self.cells.shape), terminated)


class Menagerie(ParallelEnv):
    """Walkers on a line of nine cells, written in as many odd ways as PettingZoo allows.

    Every agent checks its action, and is paid 1 for each step that it takes.
    """

    def __init__(self, masks="observation", steps=12):
        self.metadata, self.masks, self.steps = {"name": "menagerie"}, masks, steps
        self.possible_agents = [7, ("team", 1), "a/b: c."]
        self.times = dict(zip(self.possible_agents, [(0, 99), (0, 4), (6, 99)], strict=True))

    def observation_space(self, agent):
        if agent == 7:
            mask = {"action_mask": MultiBinary(3)} if self.masks == "observation" else {}
            return Dict({"cell": Discrete(9, start=-4), **mask})
        if agent == ("team", 1):
            return Tuple([Box(-4, 4, (1, 1), np.int8), MultiBinary(2)])
        return Box(-np.inf, np.inf, (2,), np.float64)

    def action_space(self, agent):
        if agent == 7:
            return Discrete(3, start=-1)
        return MultiDiscrete([3, 2], start=[-1, 5]) if agent == ("team", 1) else Box(-1, 1, (1, 1))

    def reset(self, seed=None, options=None):
        self.time, self.cells = 0, dict.fromkeys(self.possible_agents, 0)
        self.agents = self.possible_agents[:2]
        return self.look(self.agents)

    def step(self, actions):
        assert actions.keys() == set(self.agents)
        assert self.allowed()[actions[7] + 1], "a masked action"
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action), (agent, action)
            self.cells[agent] = int(
                np.clip(self.cells[agent] + np.rint(np.ravel(action)[0]), -4, 4)
            )
        self.time += 1
        shown = [a for a, (start, end) in self.times.items() if start <= self.time <= end]
        terminations = {agent: self.time == self.times[agent][1] for agent in shown}
        truncations = dict.fromkeys(shown, self.time == self.steps)
        self.agents = [a for a in shown if not terminations[a] and not truncations[a]]
        seen, infos = self.look(shown)
        return seen, {a: float(a in actions) for a in shown}, terminations, truncations, infos

    def state(self):
        return np.array(list(self.cells.values()), float)

    def allowed(self):
        """The first agent may never stand still, nor walk into a wall."""
        return np.array([self.cells[7] > -4, 0, self.cells[7] < 4], np.int8)

    def look(self, agents):
        first, second, third = self.cells.values()
        mask = {"action_mask": self.allowed()}
        seen = {
            7: {"cell": first} | (mask if self.masks == "observation" else {}),
            ("team", 1): (np.int8([[second]]), np.int8([0, 1])),
            "a/b: c.": np.array([third, 0.0]),
        }
        infos = {agent: mask if agent == 7 and self.masks == "info" else {} for agent in agents}
        return {agent: seen[agent] for agent in agents}, infos


class Walk(gymnasium.Env):
    """An endless random walk in the plane. `look` turns (x, y, time) into the observation."""

    def __init__(self, look=lambda x, y, time: [x, y], space=None, stride=0.37, seeded=True):
        self.look, self.stride, self.seeded = look, stride, seeded
        self.observation_space = space or Box(-np.inf, np.inf, np.shape(look(0.0, 0.0, 0)), float)
        self.action_space = Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed if self.seeded else None)
        self.place, self.time = np.zeros(2), 0
        return np.array(self.look(*self.place, 0)), {}

    def step(self, action):
        length = 1 if self.stride == 1 else self.stride * self.np_random.uniform(0.5, 1.5)
        self.place[action // 2] += length * (2 * (action % 2) - 1)
        self.time += 1
        return np.array(self.look(*self.place, self.time)), 0.0, False, False, {}
