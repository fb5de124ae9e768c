"""Environments that the checkpoints under tests/data name by import path. Do not rename them."""

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv


class InfoMaskEnv(ParallelEnv):
    """Two agents on a line of 7 cells. The action mask in `info` forbids leaving the line."""

    metadata = {"name": "info_mask"}  # noqa: RUF012
    possible_agents = ("left", "right")

    def observation_space(self, agent):
        return Discrete(7)

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.step_count = list(self.possible_agents), 0
        self.cells = {"left": 0, "right": 6}
        return dict(self.cells), self.get_infos()

    def step(self, actions):
        self.step_count += 1
        for agent, action in actions.items():
            self.cells[agent] += int(action) - 1
        is_truncated = self.step_count == 10
        self.agents = [] if is_truncated else self.agents
        return (
            dict(self.cells),
            {agent: float(cell == 3) for agent, cell in self.cells.items()},
            dict.fromkeys(self.cells, False),
            dict.fromkeys(self.cells, is_truncated),
            self.get_infos(),
        )

    def get_infos(self):
        return {
            agent: {"action_mask": np.int8([cell > 0, 1, cell < 6])}
            for agent, cell in self.cells.items()
        }
