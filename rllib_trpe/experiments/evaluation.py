"""`rllib evaluate`: running saved policies on a task, with no training and no Ray instance."""

import json
import math
import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, get_args

import numpy as np
from PIL import Image

from rllib_trpe.checkpoints.discovery import find_checkpoint
from rllib_trpe.checkpoints.format import wrap_read_errors
from rllib_trpe.envs import BatchedEnv, MarkovGameEnv
from rllib_trpe.errors import InputError, wrap_write_errors
from rllib_trpe.experiments.evaluation_task import EvaluationSettings, resolve_task
from rllib_trpe.experiments.plain import plain, shown
from rllib_trpe.experiments.scores import format_scores, score
from rllib_trpe.experiments.stock_evaluation import score_with_rllib
from rllib_trpe.experiments.success import SuccessObserver
from rllib_trpe.games import exploitability
from rllib_trpe.games.markov import Player
from rllib_trpe.policies.checkpoint import SavedPolicies, has_team_policies, read_policies
from rllib_trpe.sampling.checked import CheckedEnv
from rllib_trpe.sampling.counting import Counting
from rllib_trpe.sampling.environments import make_batched
from rllib_trpe.sampling.episodes import Episodes, concatenate
from rllib_trpe.sampling.factories import find_factory
from rllib_trpe.sampling.memory import require_memory
from rllib_trpe.sampling.meter import Meter
from rllib_trpe.sampling.rollout import RolloutObserver, Transition, roll_out
from rllib_trpe.sampling.states import StateSettings
from rllib_trpe.settings import Count, Index, check

_EPISODES = 1000
_MILLISECONDS_PER_FRAME = 120


def evaluate(
    checkpoint: str,
    config: Mapping[str, Any],
    *,
    episodes: int | None,
    steps: int | None,
    out: Path | None,
    gif: Path | None,
    algorithm: str | None,
) -> None:
    """Print the scores. Naming the `algorithm` allows a checkpoint that only RLlib can open."""
    # As in the old command, 0 lifts a limit. One of the two has to remain.
    steps = check("--steps", steps, Index | None)
    episodes = check("--episodes", episodes, (Index if steps else Count) | None)
    for file in filter(None, (out, gif)):
        _require_writable_file(file)
    episodes = episodes or (None if steps else _EPISODES)
    path = find_checkpoint(checkpoint)
    if algorithm and not has_team_policies(path):
        if gif:
            raise InputError("--render is only for checkpoints with this package's policies.")
        _show(*score_with_rllib(path, algorithm, config, episodes, steps), out)
        return

    saved = read_policies(path)
    task, notices = resolve_task(saved, EvaluationSettings.parse(config, "--config"))
    needs_render_mode = gif and find_factory(task.env).takes_render_mode
    env_config = ({"render_mode": "rgb_array"} if needs_render_mode else {}) | task.env_config
    with closing(make_batched(task.env, env_config, horizon=task.horizon)) as env:
        saved.check_fits(env.observation_spaces, env.action_spaces)
        frames = _record_frames(saved, env, task) if gif else []  # First, since it may fail.
        meter = meter_for(saved, env, task)
        features = (saved.team.counting or {}).get("features", {})
        if task.state_features is None and not all(features.values()):
            notices.append("Training counted a function's values. Name it as 'state_features'.")
        # The built-in environments have no infos, and following each episode would slow them.
        observer = SuccessObserver(env) if isinstance(env, CheckedEnv) else None
        batch = run_episodes(
            saved,
            env,
            task,
            episodes=episodes,
            steps=steps,
            with_states=meter.needs_states,
            observer=observer,
        )
        about = {
            "checkpoint": str(saved.path),
            **dict(task),
            "counting": meter.counting.description,
            "notices": notices,
        }
        scores = score(batch, meter, task.success, observer.reported if observer else None)
        _show(about, scores | _exploitability(saved, env), out)
    if gif:
        with wrap_write_errors(gif):
            frames[0].save(
                gif,
                "GIF",
                save_all=True,
                append_images=frames[1:],
                duration=_MILLISECONDS_PER_FRAME,
                loop=0,
            )
        print(f"\nGIF:    {gif}")


def _require_writable_file(file: Path) -> None:
    if file.is_dir() or not file.parent.is_dir():
        raise InputError(f"cannot write {file}: it needs to be a file in a directory that exists.")
    is_new = not os.path.lexists(file)
    with wrap_write_errors(file):
        file.open("ab").close()
        if is_new:
            file.unlink()


def _exploitability(saved: SavedPolicies, env: BatchedEnv) -> dict[str, Any]:
    """Exact, for policies that see only the state of a zero-sum game."""
    networks = [saved.network_of(agent) for agent in env.agents]
    if not isinstance(env, MarkovGameEnv) or any(net.memory or net.view for net in networks):
        return {}
    states, figures = np.arange(env.game.states), {}
    for agent, player, network in zip(env.agents, get_args(Player), networks, strict=True):
        policy = network(network.features(states)).exp().numpy(force=True)
        figures[agent] = exploitability(env.game, player, policy)
    return {"exploitability": figures}


def _show(about: dict[str, Any], scores: dict[str, Any], out: Path | None) -> None:
    print(about["checkpoint"], f"on {about['env']} {shown(about['env_config'])}", sep="\n")
    print(
        *filter(None, [about.get("counting"), *about.get("notices", [])]),
        "",
        format_scores(scores),
        sep="\n",
    )
    if out:
        with wrap_write_errors(out):
            out.write_text(json.dumps(plain(about | scores), indent=2), encoding="utf-8")
        print(f"\nScores: {out}")


def meter_for(saved: SavedPolicies, env: BatchedEnv, task: EvaluationSettings) -> Meter:
    """One that counts as training did, unless `task` has settings of its own for that."""
    meter = Meter(env, task, task.horizon)
    if saved.team.counting:
        with wrap_read_errors(saved.path):
            counting = Counting.model_validate(saved.team.counting)
        is_open = not task.model_fields_set & StateSettings.model_fields.keys()
        if is_open and all(counting.features.values()):  # A function is code, and is not saved.
            meter.use(counting)
        else:
            meter.adopt(counting)
    return meter


def run_episodes(
    saved: SavedPolicies,
    env: BatchedEnv,
    task: EvaluationSettings,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    with_states: bool = False,
    observer: RolloutObserver | None = None,
) -> Episodes:
    """Whole episodes, until there are `episodes` of them or they hold `steps` steps."""
    networks = [saved.network_of(agent) for agent in env.agents]
    length, rng = task.horizon or env.horizon, np.random.default_rng(task.seed)
    episodes_left, steps_left = episodes or math.inf, steps or math.inf
    require_memory(networks, int(min(episodes_left, steps_left / (length or 1) + 1)), length or 1)
    batches = []
    while episodes_left > 0 and steps_left > 0:
        size = math.ceil(min(episodes_left, steps_left / length)) if length else 1
        batches.append(
            roll_out(
                env,
                networks,
                rng,
                episodes=size,
                horizon=task.horizon,
                with_states=with_states,
                explore=task.explore,
                observer=observer,
            )
        )
        episodes_left, steps_left = episodes_left - size, steps_left - batches[-1].env_steps()
        length = length or int(batches[-1].lengths.max())
    return concatenate(batches)


class _FrameRecorder(RolloutObserver):
    def __init__(self, env: BatchedEnv) -> None:
        self._env = env
        self.frames: list[Image.Image] = []

    def on_reset(self, *args: Any) -> None:
        self.frames.append(Image.fromarray(self._env.render()))

    def on_step(self, transition: Transition) -> None:
        self.on_reset()


def _record_frames(
    saved: SavedPolicies, env: BatchedEnv, task: EvaluationSettings
) -> list[Image.Image]:
    recorder = _FrameRecorder(env)
    run_episodes(saved, env, task, episodes=1, observer=recorder)
    return recorder.frames
