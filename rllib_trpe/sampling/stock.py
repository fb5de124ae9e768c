"""Our environments under RLlib's own EnvRunner, so that PPO sees what TRPE saw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.tune.registry import ENV_CREATOR, _global_registry, register_env

from rllib_trpe.envs import BUILT_IN, BatchedEnv
from rllib_trpe.envs.batched import PerAgent, advance_masks, get_initial_mask
from rllib_trpe.policies.distributions import Distribution, distribution_for
from rllib_trpe.policies.module import VIEW, TeamModule, has_team_modules
from rllib_trpe.policies.view import View, Viewer
from rllib_trpe.sampling.adapter import PettingZooBatch
from rllib_trpe.sampling.agent_dicts import AgentDictEncoder
from rllib_trpe.sampling.env_spec import open_env
from rllib_trpe.sampling.environments import make_batched
from rllib_trpe.sampling.forwarding import AttributeForwarder
from rllib_trpe.sampling.ordered_episode import OrderedEpisode
from rllib_trpe.sampling.rollout import Transition
from rllib_trpe.spaces import Layout


class RLlibEnv(AttributeForwarder, MultiAgentEnv):
    """One episode at a time, with flat observations, and actions as the policies draw them.

    Attributes that it lacks are those of the user's environment.
    """

    def __init__(
        self, env: BatchedEnv, horizon: int | None = None, views: Sequence[View | None] = ()
    ) -> None:
        super().__init__()
        self._views = views or [None] * len(env.agents)
        self.batched, self._horizon = env, horizon or env.horizon
        self.possible_agents, self.agents = list(env.agents), list(env.agents)
        self.distributions: list[Distribution] = [
            distribution_for(env.action_spaces[agent]) for agent in env.agents
        ]
        """By agent: what turns its sampled actions into the environment's."""
        self.action_spaces = {
            agent: distribution.drawn_space
            for agent, distribution in zip(env.agents, self.distributions, strict=True)
        }
        self.observation_spaces = {
            agent: _array_space(view.space if view else env.observation_spaces[agent])
            for agent, view in zip(env.agents, self._views, strict=True)
        }
        self._rng = np.random.default_rng()
        user_env = env.unwrapped
        if isinstance(user_env, PettingZooBatch):
            user_env = user_env.instances.instances[0].user_env
        self.forward_attributes_to(getattr(user_env, "unwrapped", user_env))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        observations = self.batched.reset(1, self._rng)
        self._time, self._viewer = 0, Viewer(self._views)
        self._active_mask = get_initial_mask(self.batched, 1)
        self._terminated = np.zeros_like(self._active_mask)
        self._encoder = AgentDictEncoder(self.possible_agents, 0, self._observe)
        by_agent, infos = self._encoder.encode_reset(
            self._apply_views(observations), self._active_mask
        )
        self.agents = list(by_agent)
        return by_agent, infos

    def step(self, action_dict: Mapping[str, Any]) -> Any:
        actions = [
            distribution.for_env(np.asarray(action_dict.get(agent, distribution.idle))[None])
            for agent, distribution in zip(self.possible_agents, self.distributions, strict=True)
        ]
        step, acted_mask = self.batched.step(actions), self._active_mask
        self._time += 1
        self._active_mask, self._terminated = advance_masks(
            self.batched, step, acted_mask, self._terminated
        )
        step = step._replace(observations=self._apply_views(step.observations))
        active_mask = self._active_mask & (self._time != self._horizon)
        outcome = self._encoder.encode_step(
            Transition(actions, step, acted_mask, active_mask, self._terminated)
        )
        self.agents = list(dict.fromkeys([*self.agents, *outcome[0]]))
        return outcome

    def state(self) -> NDArray[Any]:
        return self.batched.state()[0]

    def render(self) -> NDArray[np.uint8]:
        return self.batched.render()

    def close(self) -> None:
        self.batched.close()

    def _apply_views(self, observations: PerAgent) -> PerAgent:
        return self._viewer(observations, self._active_mask) if any(self._views) else observations

    def _observe(self, agent: int, observation: Any) -> tuple[Any, dict[str, Any]]:
        return observation, self.batched.get_agent_info(self.possible_agents[agent], 0)


def _array_space(space: Any) -> Any:
    """The space of the arrays that hold observations of `space`."""
    layout = Layout(space)
    if space.shape is not None and layout.all_discrete and space.dtype == layout.dtype:
        return space
    # Without bounds, since RLlib refuses a real number that passes them.
    return Box(-np.inf, np.inf, layout.shape, np.dtype(layout.dtype.name).type)


class TeamEnvRunner(MultiAgentEnvRunner):
    """RLlib's runner, on whatever environment TRPE would make of the same config."""

    config: Any
    _callbacks: list[Any]

    def make_env(self) -> None:
        config, callbacks = self.config, self._callbacks
        contexts: list[EnvContext] = []

        def make(context: EnvContext) -> RLlibEnv:
            # RLlib gives every instance the index 0, and the local runner the index None.
            contexts.append(
                context.copy_with_overrides(
                    worker_index=self.worker_index or 0, vector_index=len(contexts)
                )
            )
            env = open_env(config, contexts[-1])
            return RLlibEnv(env, getattr(config, "horizon", None), _views(config, env))

        # RLlib calls what stands under `env`, and has no other way to wrap a multi-agent one.
        self.config, self._callbacks = config.copy(copy_frozen=False), []
        self.config.env, self.config.callbacks_on_environment_created = make, None
        self.config.disable_env_checking = True  # Its random actions would ignore the masks.
        try:
            super().make_env()
        finally:
            self.config, self._callbacks = config, callbacks
        self._envs = [env.unwrapped for env in self.env.envs]
        created = {"env": self.env.unwrapped, "env_context": contexts[0]}
        make_callback(
            "on_environment_created",
            callbacks,
            config.callbacks_on_environment_created,
            kwargs={"env_runner": self, "metrics_logger": self.metrics, **created},
        )

    def sample(self, **kwargs: Any) -> Any:
        if isinstance(self.module, TeamModule):  # Loaded weights can change how actions are scaled.
            mapping = self.config.policy_mapping_fn
            for env in self._envs:
                modules = (self.module[mapping(agent, None)] for agent in env.possible_agents)
                env.distributions = [module.policy.distribution for module in modules]
        return super().sample(**kwargs)

    def _new_episode(self, env_index: int, episodes: Any = None) -> None:
        super()._new_episode(env_index, episodes)
        (episodes or self._ongoing_episodes)[env_index].__class__ = OrderedEpisode


def _views(config: Any, env: BatchedEnv) -> list[View | None]:
    """Each agent's, if the policies are this package's."""
    if not has_team_modules(config):
        return []
    specs = config._rl_module_spec.rl_module_specs
    return [specs[config.policy_mapping_fn(a, None)].model_config.get(VIEW) for a in env.agents]


def register_built_ins() -> None:
    """Let any RLlib algorithm find the built-in environments by name."""
    for name in BUILT_IN:
        if not _global_registry.contains(ENV_CREATOR, name):

            def make(env_config: Mapping[str, Any], name: str = name) -> RLlibEnv:
                return RLlibEnv(make_batched(name, env_config))

            make.is_built_in = True  # type: ignore[attr-defined]
            register_env(name, make)
