"""Grouping the trials that differ in nothing but their seed."""

import json
import re
from collections import Counter
from typing import Any

from rllib_trpe.experiments.plain import label
from rllib_trpe.experiments.provenance import remove_seed
from rllib_trpe.experiments.reports.trials import START_IDENTITY, Trial

# Between algorithms nearly every setting differs, so only these are named.
_TASK = re.compile(r"env$|env_config/|pretrained$|restore$|stop$")
# These often follow from other settings, so they are named only where no other tells groups apart.
_DERIVED = ["policies", "policy_mapping_fn", "callbacks", START_IDENTITY, "_rl_module_spec"]
_START_PATHS = ("pretrained", "restore")


def grouped(trials: list[Trial]) -> dict[str, list[Trial]]:
    """By a label that names what differs between the groups."""
    by_identity: dict[str, list[Trial]] = {}
    for trial in trials:
        identity = {k: v for k, v in _get_settings(trial).items() if k not in _START_PATHS}
        by_identity.setdefault(json.dumps(identity, sort_keys=True), []).append(trial)
    groups = list(by_identity.values())
    settings = [_get_settings(members[0]) | _merge_start_paths(members) for members in groups]
    task_keys = [key for key in _list_differing(settings) if _TASK.match(key)]
    has_several_algorithms = len({group["algorithm"] for group in settings}) > 1

    names = []
    for group in settings:
        peers = [other for other in settings if other["algorithm"] == group["algorithm"]]
        keys = [key for key in task_keys + _list_differing(peers) if key not in _DERIVED]
        name = _format_label(group, keys)
        names.append(f"{group['algorithm']} {name}".strip() if has_several_algorithms else name)
    for key in _DERIVED:
        for name in [name for name, count in Counter(names).items() if count > 1]:
            indices = [index for index, other in enumerate(names) if other == name]
            if key in _list_differing([settings[index] for index in indices]):
                for index in indices:
                    names[index] = f"{name} {_format_label(settings[index], [key])}".strip()

    by_name: dict[str, list[Trial]] = {}
    for name, group, members in zip(names, settings, groups, strict=True):
        name = name or group["algorithm"]
        while name in by_name:  # Labels round numbers.
            name += "'"
        by_name[name] = members
    return by_name


def grouped_by(setting: str, trials: list[Trial]) -> dict[str, list[Trial]]:
    """By the value of one setting, and then in the order of the seeds."""
    groups: dict[str, list[Trial]] = {}
    for trial in sorted(trials, key=lambda trial: trial.settings["seed"]):
        groups.setdefault(trial.settings[setting], []).append(trial)
    return groups


def _get_settings(trial: Trial) -> dict[str, Any]:
    """Return the trial's settings that matter, with its policies' names as one."""
    settings = remove_seed(trial.settings)
    policy_keys = [key for key in settings if key.startswith("policies/")]
    if policy_keys:
        settings["policies"] = sorted({key.split("/")[1] for key in policy_keys})
    return {
        key: value
        for key, value in settings.items()
        if key not in policy_keys and value is not None
    }


def _merge_start_paths(trials: list[Trial]) -> dict[str, str]:
    """Return the run, trial and checkpoint that `trials` start from, with * where they vary."""
    merged = {}
    for key in filter(trials[0].settings.get, _START_PATHS):
        paths = [str(trial.settings.get(key)).partition("?")[0].split("/")[-3:] for trial in trials]
        parts = zip(*paths, strict=False)
        merged[key] = "/".join(names[0] if len(set(names)) == 1 else "*" for names in parts)
    return merged


def _list_differing(settings: list[dict[str, Any]]) -> list[str]:
    return [
        key
        for key in sorted({key for group in settings for key in group})
        if any(group.get(key) != settings[0].get(key) for group in settings)
    ]


def _format_label(settings: dict[str, Any], keys: list[str]) -> str:
    parts = []
    for key in dict.fromkeys(keys):
        value = settings.get(key)
        if value is None:
            parts += ["from scratch"] if key == "pretrained" else []
        else:
            parts.append(label(value if key == "stop" else {key: value}))
    return " ".join(parts)
