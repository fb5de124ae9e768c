"""Optuna proposing a plan's trials."""

import json
from importlib.util import find_spec
from typing import Any

from rllib_trpe.checkpoints.format import read_json
from rllib_trpe.errors import InputError
from rllib_trpe.experiments.plan import Plan, Variant
from rllib_trpe.storage.atomic import write_atomically
from rllib_trpe.storage.paths import StoragePath


def require_optuna() -> None:
    if find_spec("optuna") is None:
        raise InputError("'search_alg' is optuna, which needs the extra rllib-trpe[optuna].")


class Guide:
    """Its proposals are kept in the run's directory, so that a resume makes them again."""

    def __init__(self, plan: Plan, directory: StoragePath) -> None:
        import optuna
        from ray.tune.search.optuna import OptunaSearch
        from ray.tune.search.sample import Categorical

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._plan, self._file, self._made = plan, directory / "proposals.json", 0
        self._proposals = read_json(self._file) if self._file.exists() else []
        # Optuna holds only scalars, so it picks a choice by its place.
        self._choices = {
            path: values.categories
            for path, values in plan.ranges.items()
            if isinstance(values, Categorical)
        }
        self._paths = {".".join(map(str, path)): path for path in plan.ranges}
        ranges = {
            name: Categorical(range(len(self._choices[path]))).uniform()
            if path in self._choices
            else plan.ranges[path]
            for name, path in self._paths.items()
        }
        self._search = OptunaSearch(
            OptunaSearch.convert_search_space(ranges),
            *plan.experiment.goal(),
            points_to_evaluate=list(self._proposals),
            seed=plan.seed + len(self._proposals),
        )

    def propose(self, trial_id: str) -> Variant:
        proposal, number = self._search.suggest(trial_id), self._made
        self._made += 1
        if number == len(self._proposals):
            self._proposals.append(proposal)
            write_atomically(self._file, json.dumps(self._proposals))
        point = {
            path: self._choices[path][proposal[name]] if path in self._choices else proposal[name]
            for name, path in self._paths.items()
        }
        return self._plan.variant(number, number, point)

    def learn(self, trial_id: str, result: Any, error: bool) -> None:
        self._search.on_trial_complete(trial_id, result, error)
