"""One player's update, from nothing but the states, its own actions and its own rewards."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from rllib_trpe.algorithms.config import BatchedConfig
from rllib_trpe.algorithms.learner import POLICY_ENTROPY, BatchedLearner, Experience
from rllib_trpe.objectives.credit import discounted_sums
from rllib_trpe.objectives.pools import Mask, Values
from rllib_trpe.optim.simplex import project
from rllib_trpe.policies.steps import Steps

_HISTORY = "gradient_history"


class Pace(NamedTuple):
    rate: float
    decay: float
    epsilon: float
    normalise: bool


def reinforce(
    policy: Values,
    states: NDArray[np.int64],
    actions: NDArray[np.int64],
    rewards: Values,
    acting: Mask,
    credit: str,
) -> Values:
    """An unbiased estimate of the return's gradient in `policy`, up to a constant for each state.

    Args:
        policy: [states, actions]. The other arrays are [episodes, time].
    """
    episode, states = acting.nonzero()[0], states[acting]
    if credit == "episode":
        worth = rewards.sum(axis=-1)[episode]
    else:
        worth = discounted_sums(rewards, 1.0)[acting]
        place = episode * len(policy) + states

        def elsewhere(values: Values | None) -> NDArray[Any]:
            return np.bincount(states, values)[states] - np.bincount(place, values)[place]

        worth = worth - elsewhere(worth) / np.maximum(elsewhere(None), 1)
    totals = np.bincount(states * policy.shape[1] + actions[acting], worth, policy.size)
    return totals.reshape(policy.shape) / policy / len(acting)


class IndependentPGLearner(BatchedLearner):
    """Each player ascends its own return, so the min player descends the game's value."""

    figures = (POLICY_ENTROPY, "rate")

    def build(self) -> None:
        # By policy: its epochs so far, and each state's sum of squared gradients.
        self._history: dict[str, tuple[int, Any]] = {}
        super().build()

    def configure_optimizers_for_module(self, module_id: str, config: BatchedConfig) -> None:
        self._history[module_id] = 0, 0.0

    def update_policy(
        self, policy: str, config: BatchedConfig, steps: Steps, experience: Experience
    ) -> dict[str, float]:
        (player,), episodes = experience.agents, experience.episodes
        pace: Pace = config.pace(is_min=player == 0)
        table = self.module[policy].policy.probabilities
        played = table.numpy(force=True)
        own = (
            episodes.observations[player][:, :-1],
            episodes.actions[player],
            episodes.rewards[player],
        )
        # What is played is (1 − ε) x + ε / actions, and the step is taken in x.
        gradient = (1 - pace.epsilon) * reinforce(played, *own, experience.acting[0], config.credit)
        gradient -= gradient.mean(axis=1, keepdims=True)

        epochs, squares = self._history[policy]
        epochs, squares = epochs + 1, squares + np.square(gradient).sum(axis=1, keepdims=True)
        self._history[policy] = epochs, squares
        if pace.normalise:
            gradient /= np.sqrt(np.where(squares, squares, 1) / epochs)
        rate, floor = pace.rate / epochs**pace.decay, pace.epsilon / played.shape[1]
        greedy = project((played - floor) / (1 - pace.epsilon) + rate * gradient)
        table.copy_(torch.from_numpy((1 - pace.epsilon) * greedy + floor))
        return {"rate": rate}

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {**super().get_state(*args, **kwargs), _HISTORY: dict(self._history)}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._history |= state.get(_HISTORY, {})
