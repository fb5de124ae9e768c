"""Other kinds of environment as PettingZoo `ParallelEnv`s."""

from typing import Any, cast

import gymnasium
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel, aec_to_parallel_wrapper
from pettingzoo.utils.wrappers import OrderEnforcingWrapper
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from rllib_trpe.errors import InputError

SOLE_AGENT = "agent_0"


def as_parallel(env: Any) -> ParallelEnv:
    """Put `env` behind the parallel API. A wrapper is removed only if it changes nothing."""
    if is_unmodified(env, ParallelPettingZooEnv):
        env = env.par_env
    elif is_unmodified(env, PettingZooEnv):
        env = env.env
    elif isinstance(env, PettingZooEnv):
        raise InputError(
            f"{type(env).__name__} overrides the step() or reset() of PettingZooEnv, which moves "
            "one agent at a time, and the agents here all move at once. Subclass "
            "ParallelPettingZooEnv, or wrap the PettingZoo environment itself."
        )
    if isinstance(env, ParallelEnv):
        return env
    if isinstance(env, AECEnv):
        if not getattr(env, "metadata", {}).get("is_parallelizable"):
            raise InputError(
                "the environment is turn-based, and the agents here must all move at once. If it "
                "changes only after every agent has moved, set metadata['is_parallelizable']."
            )
        # PettingZoo's function skips an OrderEnforcingWrapper, whatever a subclass adds to it.
        is_plain = is_unmodified(env, OrderEnforcingWrapper)
        return aec_to_parallel(env) if is_plain else aec_to_parallel_wrapper(env)
    if isinstance(env, gymnasium.Env):
        return FromRLlib(env) if isinstance(env.unwrapped, MultiAgentEnv) else TeamOfOne(env)
    raise InputError(
        f"the environment is a {type(env).__name__}, which is none of PettingZoo's, Gymnasium's, "
        "RLlib's or a BatchedEnv."
    )


def is_unmodified(env: Any, wrapper_class: type) -> bool:
    """Whether `env` is a `wrapper_class` whose episodes are run by that class's own methods."""
    return isinstance(env, wrapper_class) and all(
        name not in vars(env)
        and getattr(type(env), name, None) is getattr(wrapper_class, name, None)
        for name in ("reset", "step", "observe", "last")
    )


class _Converted(ParallelEnv):
    def __init__(self, env: Any, possible_agents: list[Any]) -> None:
        self.env, self.possible_agents, self.agents = env, possible_agents, possible_agents
        self.metadata, self.render_mode = env.metadata, env.render_mode

    @property
    def np_random(self) -> Any:
        """Some of SuperSuit's wrappers draw from it."""
        return self.env.np_random

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class TeamOfOne(_Converted):
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env, [SOLE_AGENT])

    def observation_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.env.observation_space

    def action_space(self, agent: str) -> gymnasium.Space[Any]:
        return self.env.action_space

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.agents = [SOLE_AGENT]
        return tuple({SOLE_AGENT: part} for part in self.env.reset(seed=seed, options=options))

    def step(self, actions: dict[str, Any]) -> Any:
        outcome = self.env.step(actions[SOLE_AGENT])
        self.agents = [] if outcome[2] or outcome[3] else self.agents
        return tuple({SOLE_AGENT: part} for part in outcome)


class FromRLlib(_Converted):
    """A `MultiAgentEnv`, bare or inside Gymnasium's wrappers."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._base = cast("Any", env.unwrapped)
        agents = list(self._base.possible_agents or self._base.agents)
        self._pettingzoo_env, self._late_agents = getattr(self._base, "par_env", None), []
        if self._pettingzoo_env is not None and set(agents) == self._base._agent_ids:
            # RLlib's wrapper lists only the first step's agents, and in the order of a set.
            every_agent = list(getattr(self._pettingzoo_env, "possible_agents", sorted(agents)))
            agents, self._late_agents = every_agent, [a for a in every_agent if a not in agents]
        super().__init__(env, agents)

    def observation_space(self, agent: Any) -> gymnasium.Space[Any]:
        if agent in self._late_agents:
            return self._base.par_env.observation_space(agent)
        if self.env.observation_space is not self._base.observation_space:  # A wrapper's.
            return self.env.observation_space[agent]
        return self._base.get_observation_space(agent)

    def action_space(self, agent: Any) -> gymnasium.Space[Any]:
        if agent in self._late_agents:
            return self._base.par_env.action_space(agent)
        if self.env.action_space is not self._base.action_space:
            return self.env.action_space[agent]
        return self._base.get_action_space(agent)

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        seen, infos = self.env.reset(seed=seed, options=options)
        self.agents = list(seen)
        return seen, infos

    def step(self, actions: dict[Any, Any]) -> Any:
        seen, paid, *flags, infos = self.env.step(actions)
        everyone = dict.fromkeys([*self.agents, *seen])
        terminations, truncations = (
            {agent: flag.get(agent) or flag.get("__all__", False) for agent in everyone}
            for flag in flags
        )
        self.agents = [a for a in everyone if not (terminations[a] or truncations[a])]
        return seen, paid, terminations, truncations, infos

    def state(self) -> Any:
        if self._pettingzoo_env is None or hasattr(self._base, "state"):
            return self._base.state()
        return self._pettingzoo_env.state()
