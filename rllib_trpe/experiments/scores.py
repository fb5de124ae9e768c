"""What a batch of episodes says of a team, with 95% confidence intervals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.special import stdtrit

from rllib_trpe.experiments.success import EpisodeOutcomes, judge_episodes
from rllib_trpe.objectives.counting import earlier_visits
from rllib_trpe.objectives.entropy import episode_entropies
from rllib_trpe.sampling.episodes import Episodes
from rllib_trpe.sampling.meter import Meter

SUCCESS_RULE = "success_rule"
_OFTEN = 0.05


def reward_scores(
    returns: dict[str, NDArray[Any]], outcomes: EpisodeOutcomes, success_rule: Any, steps: int
) -> dict[str, Any]:
    """From each agent's `returns` by episode."""
    successes, description = judge_episodes(outcomes, success_rule)
    interval = stats.binomtest(int(successes.sum()), len(successes)).proportion_ci(method="wilson")
    returns = {"team": outcomes.team_returns, **returns}
    return {
        "episodes": len(successes),
        "env_steps": steps,
        "return": {name: mean_with_interval(own) for name, own in returns.items()},
        "success_rate": {
            "mean": float(successes.mean()),
            "low": float(interval.low),
            "high": float(interval.high),
        },
        SUCCESS_RULE: description,
    }


def score(
    episodes: Episodes,
    meter: Meter,
    success_rule: Any = "auto",
    reported: list[dict[str, bool]] | None = None,
) -> dict[str, Any]:
    """Returns, success, entropies and coverage. `reported` is a `SuccessObserver`'s."""
    returns = dict(zip(episodes.agents, episodes.rewards.sum(axis=-1), strict=True))
    outcomes = EpisodeOutcomes.from_batch(episodes, reported or [])
    scores = reward_scores(returns, outcomes, success_rule, episodes.env_steps())
    scores["entropy"] = {
        name: mean_with_interval(episode_entropies(name, gains, episodes.acting))
        for name, gains in meter.gains(episodes).items()
    }

    labels = (meter.counting.labels(meter.reader.read(episodes))[..., 0] + 1) * episodes.acting
    visits = labels.swapaxes(0, 1).reshape(len(episodes), -1)
    is_first = (earlier_visits(visits) == 0) & (visits > 0)
    shares = np.unique(visits[is_first], return_counts=True)[1] / len(episodes)
    scores["coverage"] = {
        "states_per_episode": mean_with_interval(is_first.sum(axis=1)),
        "states_seen": len(shares),
        "states_in_5_percent_of_episodes": int((shares >= _OFTEN).sum()),
        "rarest_state_share": float(shares.min()),
    }
    return scores


def mean_with_interval(values: NDArray[Any]) -> dict[str, float | None]:
    """Student's interval. One value has none."""
    mean = float(values.mean())
    if len(values) < 2:
        return {"mean": mean, "low": None, "high": None}
    half = float(stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)))
    return {"mean": mean, "low": mean - half, "high": mean + half}


def format_scores(scores: dict[str, Any]) -> str:
    """One line per figure."""
    rows = {}
    for group, value in scores.items():
        if group == SUCCESS_RULE:
            continue
        is_group = isinstance(value, dict) and "mean" not in value
        for name, figure in value.items() if is_group else [("", value)]:
            rows[f"{group.replace('_', ' ')} {name}"] = _format(figure)
    width = max(map(len, rows))
    lines = [f"{name:{width}}  {text}" for name, text in rows.items()]
    rule = f"An episode is a success if {scores[SUCCESS_RULE]}. 'success' in --config changes that."
    return "\n".join([f"{'':{width}}  {'mean':>10}  95% interval", *lines, "", rule])


def _format(figure: Any) -> str:
    if not isinstance(figure, dict):
        return f"{figure:>10,}" if isinstance(figure, int) else f"{figure:>10,.3f}"
    interval = "" if figure["low"] is None else f"  {figure['low']:,.3f} to {figure['high']:,.3f}"
    return _format(figure["mean"]) + interval
