"""Which policy each agent follows. It is the same in every episode."""

import hashlib
import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from ray.rllib.env.multi_agent_episode import MultiAgentEpisode

from rllib_trpe.errors import InputError, UnsupportedSettingError
from rllib_trpe.sampling.streams import fork_global_rng, get_global_rng_state

_MAX_NAME_BYTES = 100
_PROBE_CALL_COUNT = 1000


def own_policy(agent: Hashable, episode: Any = None, **kwargs: Any) -> str:
    """The default policy mapping: the agent's id, changed only as a directory name requires."""
    name = re.sub(r"[^\w .()\[\],+=@#-]|^[._ ]|[. ]$", lambda at: f"%{ord(at[0]):02X}", str(agent))
    if not 0 < len(name.encode()) <= _MAX_NAME_BYTES:
        return f"{name[:20]}%{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return name


class PolicyTable:
    """A policy mapping that is data, so that it pickles the same way in every Python."""

    def __init__(self, policy_of: dict[str, str]) -> None:
        self.policy_of = policy_of

    def __call__(self, agent: Hashable, episode: Any = None, **kwargs: Any) -> str:
        if str(agent) not in self.policy_of:
            raise InputError(f"{agent} has no policy: the team is {', '.join(self.policy_of)}.")
        return self.policy_of[str(agent)]

    def __repr__(self) -> str:
        return f"PolicyTable({self.policy_of})"


def evaluate_mapping(
    mapping: Callable[..., str], agent_ids: Mapping[str, Hashable]
) -> dict[str, str]:
    """Return each agent's policy, and reject a `mapping` that is random or depends on the episode.

    Args:
        agent_ids: By agent, the id that `mapping` takes.
    """

    def map_agents(episode: MultiAgentEpisode | None) -> dict[str, str]:
        return {agent: mapping(agent_id, episode) for agent, agent_id in agent_ids.items()}

    if mapping is own_policy or isinstance(mapping, PolicyTable):
        return map_agents(None)
    try:
        with fork_global_rng():
            rng_state, table = get_global_rng_state(), map_agents(None)
            episode_ids = (
                hashlib.md5(bytes(number)).hexdigest()
                for number in range(_PROBE_CALL_COUNT // len(table) + 2)
            )
            is_static = all(map_agents(MultiAgentEpisode(id_)) == table for id_ in episode_ids)
            is_static = is_static and get_global_rng_state() == rng_state
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"'policy_mapping_fn' must give a policy for each of {list(agent_ids)} without "
            f"looking at the episode, but raised {error!r}."
        ) from error
    if not is_static:
        raise UnsupportedSettingError(
            "'policy_mapping_fn' is random or depends on the episode, but each agent must follow "
            "the same policy in every episode. To change it between iterations, pass "
            "new_agent_to_module_mapping_fn to add_module.",
            "policy_mapping_fn",
        )
    return table
