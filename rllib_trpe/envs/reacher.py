"""MuJoCo's two-link arm, with one agent per joint."""

import math
from importlib.resources import files
from typing import Annotated, Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray
from pydantic import BeforeValidator

from rllib_trpe.envs.batched import BatchedEnv, PerAgent, Step
from rllib_trpe.envs.drawing import draw_arm
from rllib_trpe.errors import InputError
from rllib_trpe.settings import Count, Number, Positive, Settings

LINKS = np.array([0.1, 0.11])
FRAME_SKIP = 2
DIAGONAL = float(LINKS.sum()) / math.sqrt(2)
"""The arm's full reach along a diagonal is (±DIAGONAL, ±DIAGONAL)."""

# MuJoCo's state is the time, the angles and their speeds.
_ANGLES, _SPEEDS = slice(1, 3), slice(3, 5)

Goal = Annotated[
    tuple[Number, Number] | None,
    BeforeValidator(lambda goal: (DIAGONAL, DIAGONAL) if goal == "published" else goal),
]


class ReacherOptions(Settings):
    horizon: Count = 100
    """Steps until an episode is truncated."""
    goal: Goal = None
    """A point in metres from the base, or `published` for the arm's full reach at 45°. Without
    one there is no reward."""
    goal_radius: Positive = 0.05
    """Each step, both agents get 1 while the fingertip is this near to the goal."""


class Reacher(BatchedEnv):
    """An agent observes (cos, sin) of its own joint's angle, and sets its torque in [−1, 1]."""

    agents = ("agent_0", "agent_1")
    bins = 10

    def __init__(self, **options: Any) -> None:
        import mujoco.rollout  # A third of a second, which the other environments need not wait.

        self.options = arm = ReacherOptions.parse(options, "env_config")
        if arm.goal and math.hypot(*arm.goal) > LINKS.sum() + arm.goal_radius:
            raise InputError(
                f"'goal' under env_config, {arm.goal}, is beyond the arm's reach of "
                f"{LINKS.sum():.2f} plus 'goal_radius'."
            )
        self.horizon = arm.horizon
        self.observation_spaces = {agent: Box(-1.0, 1.0, (2,)) for agent in self.agents}
        self.action_spaces = {agent: Box(-1.0, 1.0, (1,)) for agent in self.agents}

        # Gymnasium's model, less the parts that cost time and never act on the arm.
        spec = mujoco.MjSpec.from_file(str(files("gymnasium") / "envs/mujoco/assets/reacher.xml"))
        for part in [spec.body("target"), *spec.worldbody.geoms]:
            spec.delete(part)
        self._model = spec.compile()
        self._model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        self._model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND
        self._data, self._physics = mujoco.MjData(self._model), mujoco.rollout.Rollout(nthread=0)

    def reset(self, episodes: int, rng: np.random.Generator) -> PerAgent:
        self._state = np.zeros((episodes, _SPEEDS.stop))
        self._state[:, _ANGLES] = rng.uniform(-0.1, 0.1, (episodes, 2))
        self._state[:, _SPEEDS] = rng.uniform(-0.005, 0.005, (episodes, 2))
        return self._observations()

    def step(self, actions: PerAgent) -> Step:
        episodes = len(self._state)
        torques = np.empty((episodes, FRAME_SKIP, 2))
        torques[:] = np.concatenate(actions, axis=-1)[:, None]
        frames = np.empty((episodes, FRAME_SKIP, _SPEEDS.stop))
        self._physics.rollout(
            [self._model] * episodes,
            [self._data],
            self._state,
            torques,
            nstep=FRAME_SKIP,
            state=frames,
            skip_checks=True,
        )
        self._state = frames[:, -1].copy()

        rewards = np.zeros((len(self.agents), episodes))
        if self.options.goal:
            distances = np.abs(self._joints()[:, -1] - complex(*self.options.goal))
            rewards += distances <= self.options.goal_radius
        return Step(self._observations(), rewards)

    def state(self) -> NDArray[np.float64]:
        """Both angles, then their speeds."""
        return self._state[:, _ANGLES.start :]

    def render(self) -> NDArray[np.uint8]:
        joints = np.append(0, self._joints()[0])
        points = np.column_stack([joints.real, joints.imag])
        return draw_arm(points, self.options.goal, self.options.goal_radius)

    def close(self) -> None:
        self._physics.close()

    def _observations(self) -> NDArray[np.float32]:
        turns = np.exp(1j * self._state[:, _ANGLES].T).astype(np.complex64, order="C")
        return turns[..., None].view(np.float32)

    def _joints(self) -> NDArray[np.complex128]:
        """The elbow and the fingertip as x + iy, [episodes, 2]."""
        return (LINKS * np.exp(1j * self._state[:, _ANGLES].cumsum(axis=1))).cumsum(axis=1)
