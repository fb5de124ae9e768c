"""The paper's claims about its experiments, each as a comparison between seeds' figures."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from rllib_trpe.envs.secret_room import WALL_X
from rllib_trpe.experiments.replication.study import UNTRAINED, Study
from rllib_trpe.experiments.results import RETURN
from rllib_trpe.objectives.pools import Values

type Measure = Callable[[Study, str], Values]
"""From a study and a start to one figure per seed."""

_LEVEL = 0.05
_EARLY_STEPS = 20_000
_ROOM, _LONG_ROOM, _ARM = "secret_room_50", "secret_room_150", "reacher_100"


def _entropy(name: str) -> Measure:
    return lambda study, start: np.array(
        [one["entropy"][name]["mean"] for one in study.fresh[start]]
    )


_mixture, _joint, _disjoint = map(_entropy, ("mixture", "joint", "disjoint"))


def _diversity(study: Study, start: str) -> Values:
    return _mixture(study, start) - _disjoint(study, start)


def _lead(study: Study, start: str) -> Values:
    return _mixture(study, start) - (_mixture(study, "joint") + _mixture(study, "disjoint")) / 2


def _behind_door(study: Study, start: str) -> Values:
    shares = []
    for visits in (one["visits"] for one in study.fresh[start]):
        by_x = np.sum([*visits["counts"].values()], axis=(0, 2))
        shares.append(by_x[np.array(visits["edges"][0][:-1]) > WALL_X].sum() / by_x.sum())
    return np.array(shares)


def _policy_entropy(study: Study, start: str) -> Values:
    return np.array([trial.results[-1]["policy_entropy"] for trial in study.pretraining[start]])


def _learning(study: Study, start: str) -> Values:
    return np.array([trial.curve(RETURN)[1].mean() for trial in study.fine_tuning[start]])


def _early(study: Study, start: str) -> Values:
    return np.array([np.interp(_EARLY_STEPS, *t.curve(RETURN)) for t in study.fine_tuning[start]])


def _zero_shot(study: Study, start: str) -> Values:
    return np.array([one["return"]["team"]["mean"] for one in study.fresh[start]])


def _scatter(study: Study, start: str) -> Values:
    return np.abs((returns := _zero_shot(study, start)) - returns.mean())


class Side(NamedTuple):
    measure: Measure
    start: str
    task: str = _ROOM


class Claim(NamedTuple):
    text: str
    figure: str
    higher: Side
    lower: Side
    is_denial: bool = False
    """The paper says that `higher` is not higher."""


def _compared(
    text: str,
    figure: str,
    measure: Measure,
    higher: str,
    lower: str,
    task: str = _ROOM,
    is_denial: bool = False,
) -> Claim:
    return Claim(text, figure, Side(measure, higher, task), Side(measure, lower, task), is_denial)


_WHILE_TUNING, _ZERO_SHOT = "mean return while fine-tuning", "zero-shot return"
CLAIMS = (
    _compared(
        "TRPE raises the mixture objective", "mixture entropy", _mixture, "mixture", UNTRAINED
    ),
    _compared("TRPE raises the joint objective", "joint entropy", _joint, "joint", UNTRAINED),
    _compared(
        "TRPE raises the disjoint objective", "disjoint entropy", _disjoint, "disjoint", UNTRAINED
    ),
    _compared(
        "Mixture training raises the joint entropy too",
        "joint entropy",
        _joint,
        "mixture",
        UNTRAINED,
    ),
    *(
        _compared(text.format(other), figure, measure, "mixture", other)
        for text, figure, measure in [
            ("The {} objective falls short in mixture entropy", "mixture entropy", _mixture),
            ("Mixture agents cluster apart more than {} ones", "diversity", _diversity),
            ("Mixture agents coordinate more than {} ones", "time behind the door", _behind_door),
        ]
        for other in ("joint", "disjoint")
    ),
    Claim(
        "The objective matters less at T = 150",
        "mixture's lead in mixture entropy",
        Side(_lead, "mixture"),
        Side(_lead, "mixture", _LONG_ROOM),
    ),
    _compared(
        "Disjoint policies are more deterministic",
        "policy entropy",
        _policy_entropy,
        "mixture",
        "disjoint",
    ),
    _compared(
        "Mixture pre-training speeds up learning at T = 50",
        _WHILE_TUNING,
        _learning,
        "mixture",
        UNTRAINED,
    ),
    _compared(
        "Disjoint pre-training harms at T = 50", _WHILE_TUNING, _learning, UNTRAINED, "disjoint"
    ),
    _compared(
        "Mixture pre-training speeds up learning at T = 150",
        _WHILE_TUNING,
        _learning,
        "mixture",
        UNTRAINED,
        _LONG_ROOM,
    ),
    _compared(
        "Joint pre-training does not at T = 150",
        _WHILE_TUNING,
        _learning,
        "joint",
        UNTRAINED,
        _LONG_ROOM,
        True,
    ),
    *(
        _compared(
            f"On reacher, {start} pre-training helps zero-shot",
            _ZERO_SHOT,
            _zero_shot,
            start,
            UNTRAINED,
            _ARM,
        )
        for start in ("mixture", "joint")
    ),
    _compared(
        "On reacher, disjoint pre-training does not",
        _ZERO_SHOT,
        _zero_shot,
        "disjoint",
        UNTRAINED,
        _ARM,
        True,
    ),
    Claim(
        "On reacher, 20,000 steps of TRPO do no better than mixture zero-shot",
        "return",
        Side(_early, UNTRAINED, _ARM),
        Side(_zero_shot, "mixture", _ARM),
        True,
    ),
    _compared(
        "On reacher, joint zero-shot varies more than mixture",
        "distance from the mean return",
        _scatter,
        "joint",
        "mixture",
        _ARM,
    ),
)


def is_above(higher: Values, lower: Values) -> bool:
    """By Welch's one-sided test."""
    if not np.ptp(higher) and not np.ptp(lower):
        return bool(higher[0] > lower[0])
    summaries = [x for own in (higher, lower) for x in (own.mean(), own.std(ddof=1), len(own))]
    test = stats.ttest_ind_from_stats(*summaries, equal_var=False, alternative="greater")
    return bool(test.pvalue < _LEVEL)


def claims_table(studies: list[Study]) -> Iterator[str]:
    """Lines of Markdown, for the claims that `studies` can test."""
    by_task = {study.name: study for study in studies}
    yield "| claim | figure | mean ± standard deviation | reproduced |"
    yield "| --- | --- | --- | --- |"
    for claim in CLAIMS:
        sides = claim.higher, claim.lower
        if any(
            side.task not in by_task
            or (side.measure in (_learning, _early) and not by_task[side.task].fine_tuning)
            for side in sides
        ):
            continue
        values = [side.measure(by_task[side.task], side.start) for side in sides]
        names = [
            side.start if sides[0].task == sides[1].task else by_task[side.task].title
            for side in sides
        ]
        shown = [
            f"{name} {own.mean():,.3f} ± {own.std(ddof=1):,.3f}"
            for name, own in zip(names, values, strict=True)
        ]
        verdict = "yes" if is_above(*values) != claim.is_denial else "**no**"
        yield f"| {claim.text} | {claim.figure} | {'; '.join(shown)} | {verdict} |"
