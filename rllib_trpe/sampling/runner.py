"""The EnvRunner that samples whole batches of episodes at once."""

import math
from functools import partial
from typing import Any

import numpy as np
import ray
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.core import COMPONENT_RL_MODULE
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import force_list
from ray.rllib.utils.checkpoints import Checkpointable

from rllib_trpe.envs import BatchedEnv
from rllib_trpe.errors import InputError
from rllib_trpe.policies.space_json import same_space
from rllib_trpe.sampling.adapter import PettingZooBatch
from rllib_trpe.sampling.callback import EntropyObjectiveCallback
from rllib_trpe.sampling.counting import Counting
from rllib_trpe.sampling.env_spec import EnvSpec, create_env_context, open_env
from rllib_trpe.sampling.episode_callbacks import EPISODE_EVENTS, EpisodeCallbackObserver
from rllib_trpe.sampling.episodes import Episodes
from rllib_trpe.sampling.meter import Meter
from rllib_trpe.sampling.policy_mapping import PolicyTable, evaluate_mapping
from rllib_trpe.sampling.reporting import log_episodes
from rllib_trpe.sampling.rollout import roll_out
from rllib_trpe.sampling.streams import Purpose, seed_globals, stream

COUNTING, AGENT_TO_POLICY = "counting", "agent_to_policy"


def get_policy_spaces(config: AlgorithmConfig) -> dict[str, Any]:
    """Return each policy's spaces, in the form that RLlib builds modules from."""
    specs = config._rl_module_spec.rl_module_specs
    spaces = {policy: (spec.observation_space, spec.action_space) for policy, spec in specs.items()}
    return {INPUT_ENV_SPACES: (None, None), **spaces}


class BatchedEnvRunner(EnvRunner, Checkpointable):
    """Samples `Episodes` from a `BatchedEnv`. Its only state is its weights and its meter's."""

    env: BatchedEnv
    env_spec: EnvSpec
    _evaluated_mapping: Any
    meter: Meter | None = None
    """Set by `EntropyObjectiveCallback`."""

    def __init__(self, *, config: AlgorithmConfig, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self.worker_index: int = kwargs.get("worker_index") or 0
        seed_globals(config.seed, config.in_evaluation, self.worker_index)
        self._callbacks = [make() for make in force_list(config.callbacks_class)]
        self._has_episode_callbacks = any(map(self._has_user_callback, EPISODE_EVENTS))
        self._unreported: list[tuple[Any, ...]] = []
        self._evaluations = 0
        self.make_env(is_required=False)
        self.make_module()

    @property
    def policy_of(self) -> dict[str, str]:
        """Each agent's policy. It follows the config, which `Algorithm.add_module` may change."""
        if (mapping := self.config.policy_mapping_fn) is not self._evaluated_mapping:
            self._agent_to_policy = evaluate_mapping(mapping, self.env_spec.agent_ids)
            self._evaluated_mapping = mapping
        return self._agent_to_policy

    def make_env(self, is_required: bool = True) -> None:
        """Build the environment from the config. A curriculum may change it and call again.

        Args:
            is_required: If not, the local evaluation runner may stay without one where remote ones
                do its work, since the training runner may hold this process's only instance.
        """
        if self.env is not None:
            self.env.close()
        context = create_env_context(self.config, self.worker_index)
        try:
            self.env = open_env(self.config, context)
        except InputError as error:
            if not self.config.in_evaluation or self.worker_index:
                raise
            if self.config.num_env_runners and not is_required:
                return
            raise InputError(
                f"evaluation: {str(error).rstrip('.')}. If the environment allows one instance per "
                "process, evaluate on remote runners, with 'evaluation_num_env_runners'."
            ) from error
        self.env_spec, self.horizon = (
            EnvSpec.from_env(self.env),
            self.config.horizon or self.env.horizon,
        )
        self._evaluated_mapping = None
        self._validate_spaces()
        if isinstance(adapter := self.env.unwrapped, PettingZooBatch):
            adapter.batch_episode_count = self._count_batch_episodes()
        self._call_back("on_environment_created", env=self.env, env_context=context)

    def make_module(self) -> None:
        spec = self.config.get_multi_rl_module_spec(spaces=self.get_spaces(), inference_only=True)
        self.module = spec.build()

    def sample(
        self,
        *,
        num_episodes: int | None = None,
        num_timesteps: float | None = None,
        explore: bool | None = None,
        rng: np.random.Generator | None = None,
        force_reset: bool = True,
    ) -> list[Episodes]:
        """Whole episodes: `num_episodes`, or enough for `num_timesteps`, or an epoch's worth.

        Without `rng`, each call draws on a new stream that training never uses.
        """
        if self.env is None:
            self.make_env()
        if num_timesteps is not None:
            batches: list[Episodes] = []
            while (missing := num_timesteps - sum(batch.env_steps() for batch in batches)) > 0:
                length = self.horizon or (int(batches[-1].lengths.max()) if batches else missing)
                episode_count = math.ceil(missing / length)
                batches += self.sample(num_episodes=episode_count, explore=explore, rng=rng)
            return batches
        if num_episodes == 0:
            return []
        if rng is None:
            self._evaluations += 1
            rng = stream(self.config.seed, Purpose.EVALUATION, self._evaluations, self.worker_index)

        with_states = self.meter is not None and self.meter.needs_states
        observer = None
        if self._has_episode_callbacks:
            emit = partial(self._call_back, env=self.env, rl_module=self.module)
            observer = EpisodeCallbackObserver(self.env, self.policy_of, emit)
        episodes = roll_out(
            self.env,
            [self.module[policy].policy for policy in self.policy_of.values()],
            rng,
            episodes=num_episodes or self.config.episodes_per_epoch,
            horizon=self.horizon,
            explore=self.config.explore if explore is None else explore,
            with_states=with_states,
            observer=observer,
        )
        self._unreported.append(
            (episodes.lengths, episodes.acting.sum(axis=-1), episodes.rewards.sum(axis=-1))
        )
        self._call_back("on_sample_end", samples=[episodes])
        return [episodes]

    def get_metrics(self) -> dict[str, Any]:
        if self._unreported:
            lengths, agent_steps, returns = (
                np.concatenate(part, -1) for part in zip(*self._unreported, strict=True)
            )
            is_auto = self.config.in_evaluation and self.config.evaluation_duration == "auto"
            log_episodes(
                self.metrics, self.policy_of, lengths, agent_steps, returns, with_throughput=is_auto
            )
            self._unreported.clear()
        return self.metrics.reduce()

    def get_spaces(self) -> dict[str, Any]:
        return get_policy_spaces(self.config)

    def get_state(
        self, components: Any = None, *, not_components: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        state = {}
        if self._check_component(COMPONENT_RL_MODULE, components, not_components):
            state[COMPONENT_RL_MODULE] = self.module.get_state()
        if self.env is not None and self._check_component(
            AGENT_TO_POLICY, components, not_components
        ):
            state[AGENT_TO_POLICY] = self.policy_of
        if self.meter and self._check_component(COUNTING, components, not_components):
            state[COUNTING] = self.meter.counting.model_dump()
        return state

    def set_state(self, state: dict[str, Any]) -> None:
        if COMPONENT_RL_MODULE in state:
            weights = state[COMPONENT_RL_MODULE]
            self.set_weights(ray.get(weights) if isinstance(weights, ray.ObjectRef) else weights)
        if AGENT_TO_POLICY in state and (
            self.env is None or state[AGENT_TO_POLICY] != self.policy_of
        ):
            self.config.policy_mapping_fn = PolicyTable(state[AGENT_TO_POLICY])
        if self.meter and state.get(COUNTING):
            self.meter.adopt(Counting.model_validate(state[COUNTING]))

    def set_weights(self, weights: dict[str, Any]) -> None:
        self.module.set_state(weights)

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (), {"config": self.config}

    def assert_healthy(self) -> None:
        assert self.env is not None
        assert self.module is not None

    def stop(self) -> None:
        if self.env is not None:
            self.env.close()

    def _call_back(self, name: str, **kwargs: Any) -> None:
        kwargs |= {"env_runner": self, "metrics_logger": self.metrics}
        make_callback(
            name, self._callbacks, getattr(self.config, f"callbacks_{name}"), kwargs=kwargs
        )

    def _has_user_callback(self, event: str) -> bool:
        inherited = getattr(RLlibCallback, event), getattr(EntropyObjectiveCallback, event)
        return bool(getattr(self.config, f"callbacks_{event}")) or any(
            event in vars(callback) or getattr(type(callback), event) not in inherited
            for callback in self._callbacks
        )

    def _count_batch_episodes(self) -> int:
        config = self.config
        if config.in_evaluation and isinstance(config.evaluation_duration, int):
            return min(config.evaluation_duration, config.episodes_per_epoch)
        return math.ceil(config.episodes_per_epoch / (config.shares or 1))

    def _validate_spaces(self) -> None:
        """`evaluation_config` or a curriculum may have changed the environment."""
        env, specs = self.env_spec, self.config._rl_module_spec.rl_module_specs
        for agent, policy in self.policy_of.items():
            if (spec := specs.get(policy)) is None:
                raise InputError(f"the environment now has the agent {agent}, which has no policy.")
            for space, expected in [
                (env.observation_spaces[agent], spec.observation_space),
                (env.action_spaces[agent], spec.action_space),
            ]:
                if not same_space(space, expected):
                    raise InputError(
                        f"{agent} now has the space {space}, but its policy needs {expected}."
                    )
