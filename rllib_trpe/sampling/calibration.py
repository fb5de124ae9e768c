"""Choosing how to count states, from the settings, the spaces and a few untrained episodes."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rllib_trpe.envs import BatchedEnv
from rllib_trpe.errors import InputError
from rllib_trpe.objectives.entropy import Objective, repeat_share
from rllib_trpe.policies.network import build_uniform_policy
from rllib_trpe.sampling.counting import Axis, Counting
from rllib_trpe.sampling.episodes import Episodes, concatenate
from rllib_trpe.sampling.rollout import roll_out
from rllib_trpe.sampling.states import StateReader, StateSettings

_STEPS, _FEWEST_EPISODES, _MOST_EPISODES = 1000, 4, 40
_DEFAULT_BINS = 10
# Shares of visits that repeat a state. Entropy can rise only by making such visits rarer.
_TOO_FEW_TO_PREFER_COUNTS, _TOO_FEW_TO_LEARN = 0.02, 0.002


def calibrate(
    env: BatchedEnv,
    reader: StateReader,
    settings: StateSettings,
    horizon: int | None,
    objective: Objective | None,
) -> Counting:
    """The result does not depend on the run's seed, so that runs compare too."""
    episodes = untrained_episodes(env, horizon, reader.from_state)
    states, present = reader.read(episodes), episodes.acting
    # Where every episode is the same, what cannot be learned is no fault of the counting.
    is_informative = present.shape[-1] > 2 and bool((states != states[:, :1])[present].any())
    clocks = []
    if is_informative and not settings.state_features and not env.state_features:
        clocks = _drop_clocks(reader, episodes)
        states = reader.read(episodes)
    seen = states[present].astype(float)
    sizes = [len(own) for own in reader.read_each(episodes)]

    bins = settings.bins or (
        None if settings.state_features and not _is_indexed(reader) else env.bins
    )
    is_whole = bool((seen == np.rint(seen)).all())
    estimator = settings.estimator or ("plug_in" if bins or is_whole else "knn")
    counting = Counting(
        settings=fingerprint(env, settings),
        state_from=settings.state_from,
        features={agent: None if callable(own) else own for agent, own in reader.features.items()},
        estimator=estimator,
        neighbours=settings.neighbours,
        axes=None,
        varies=[
            _ranges(own[acts]).astype(bool).tolist()
            for own, acts in zip(states, present, strict=True)
        ],
        description="",
    )
    if estimator == "plug_in" and (bins or not is_whole):
        counting.axes = _axes(seen, bins or _DEFAULT_BINS, declared_bounds(reader, seen.shape[1]))

    def repeats(objective: Objective) -> float:
        return repeat_share(objective, counting.labels(states), present) if is_informative else 1.0

    is_open = not settings.estimator and not bins and estimator == "plug_in"
    if is_open and min(repeats("mixture"), repeats("disjoint")) < _TOO_FEW_TO_PREFER_COUNTS:
        counting.estimator = "knn"
    if counting.estimator == "knn":
        counting.axes = _axes(seen, _DEFAULT_BINS, np.full((2, seen.shape[1]), np.nan))
    elif objective and repeats(objective) < _TOO_FEW_TO_LEARN:
        mixture = ", the mixture objective" if objective == "joint" else ""
        raise InputError(
            f"nearly every state of an episode is new even before training, so the {objective} "
            "entropy sits at its ceiling and nothing would be learned. Use coarser 'bins', fewer "
            f"'state_features'{mixture} or the knn estimator."
        )
    counting.description = _description(counting, clocks, padded=len(set(sizes)) > 1)
    return counting


def fingerprint(env: BatchedEnv, settings: StateSettings) -> str:
    """Equal for runs that may share a `Counting`."""

    def named(value: Any) -> Any:
        if isinstance(value, Mapping):
            return sorted((str(key), named(part)) for key, part in value.items())
        return getattr(value, "__name__", "function") if callable(value) else value

    given = {name: getattr(settings, name) for name in StateSettings.model_fields}
    spaces = [(agent, str(env.observation_spaces[agent])) for agent in env.agents]
    return hashlib.sha256(repr([named(given), spaces]).encode()).hexdigest()[:16]


def untrained_episodes(env: BatchedEnv, horizon: int | None, with_states: bool) -> Episodes:
    """A few, whose actions are the same in every call."""
    networks = [
        build_uniform_policy(env.observation_spaces[agent], env.action_spaces[agent])
        for agent in env.agents
    ]
    rng = np.random.default_rng(0)

    def run(episodes: int) -> Episodes:
        return roll_out(
            env, networks, rng, episodes=episodes, horizon=horizon, with_states=with_states
        )

    first = run(1)
    wanted = min(max(math.ceil(_STEPS / first.env_steps()), _FEWEST_EPISODES), _MOST_EPISODES)
    return concatenate([first, run(wanted - 1)])


def _drop_clocks(reader: StateReader, episodes: Episodes) -> list[int]:
    """Leave out, and return, the components that only tell the time: they make every state new."""
    dropped: set[int] = set()
    for agent, columns, acting in zip(
        episodes.agents, reader.read_each(episodes), episodes.acting, strict=True
    ):
        is_clock = [_is_clock(column, acting) for column in columns]
        if not all(is_clock):
            indices = np.array(reader.features[agent])
            reader.features[agent] = indices[np.logical_not(is_clock)].tolist()
            dropped.update(indices[is_clock].tolist())
    return sorted(dropped)


def _is_clock(values: NDArray[Any], acting: NDArray[np.bool_]) -> bool:
    """Whether `values` [episodes, time] move by one and the same amount at every step."""
    ticks = np.diff(values.astype(float))[acting[:, 1:] & acting[:, :-1]]
    return len(ticks) > 2 and ticks[0] != 0 and np.allclose(ticks, ticks[0], rtol=1e-3, atol=0)


def _is_indexed(reader: StateReader) -> bool:
    return not reader.from_state and not any(map(callable, reader.features.values()))


def _ranges(seen: NDArray[Any]) -> NDArray[np.float64]:
    return np.ptp(seen, axis=0) if len(seen) else np.ones(seen.shape[1])


def declared_bounds(reader: StateReader, components: int) -> NDArray[np.float64]:
    """[2, components], wide enough for every agent. NaN where there are none."""
    if not _is_indexed(reader):
        return np.full((2, components), np.nan)
    bounds = np.zeros((len(reader.features), 2, components))
    for own, layout, indices in zip(
        bounds, reader.layouts.values(), reader.features.values(), strict=True
    ):
        # Whole numbers get half a unit each way, so that all bins hold equally many.
        edges = np.array([layout.low, layout.high]) + np.outer([-0.5, 0.5], layout.discrete)
        own[:, : len(indices)] = np.where(layout.bounded, edges, np.nan)[:, indices]
    return np.array([bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)])


def _axes(
    seen: NDArray[np.float64], bins: int | list[int], declared: NDArray[np.float64]
) -> list[Axis]:
    """Over the `declared` bounds, or else over what was `seen` [visits, components]."""
    if isinstance(bins, list) and len(bins) != seen.shape[1]:
        raise InputError(f"'bins' has {len(bins)} entries for {seen.shape[1]} components.")
    axes = []
    for values, count, (low, high) in zip(
        seen.T, np.broadcast_to(bins, seen.shape[1]), declared.T, strict=True
    ):
        if not (bounded := bool(low < high)):
            # A little wider, so that the largest value is not alone in a bin of its own.
            margin = np.ptp(values) * 1e-6 or 0.5
            low, high = values.min() - margin, values.max() + margin
        axes.append(Axis(low=low, span=high - low, bins=int(count), bounded=bounded))
    return axes


def _description(counting: Counting, clocks: list[int], padded: bool) -> str:
    source = "the environment's state" if counting.state_from == "state" else "the observation"
    groups: dict[str, list[str]] = {}
    for agent, own in counting.features.items():
        what = "a function" if own is None else f"component{'s' * (len(own) > 1)} {_listed(own)}"
        groups.setdefault(what, []).append(agent)
    parts = [
        f"{what} of {source}" + (f" for {_listed(agents)}" if len(groups) > 1 else "")
        for what, agents in groups.items()
    ]
    if counting.estimator == "knn":
        how = f"by the distance to the {counting.neighbours} nearest neighbours"
    elif counting.axes:
        how = f"in {' × '.join(str(axis.bins) for axis in counting.axes)} bins"
    else:
        how = "value by value"
    text = f"Counting {'; '.join(parts)}, {how}."
    if padded:
        text += " Shorter states are padded with zeros."
    if clocks:
        text += f" Left out, because it only tells the time: {_listed(clocks)}."
    return text


def _listed(items: list[Any]) -> str:
    if (
        len(items) > 3
        and isinstance(items[0], int)
        and items == list(range(items[0], items[-1] + 1))
    ):
        return f"{items[0]} to {items[-1]}"
    return ", ".join(map(str, items))
