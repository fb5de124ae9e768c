import json
from math import log

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from PIL import Image
from pytest import approx
from ray import tune

from rllib_trpe.cli import main
from rllib_trpe.experiments.scores import score
from rllib_trpe.sampling.episodes import Episodes
from rllib_trpe.sampling.meter import Meter
from rllib_trpe.sampling.states import StateSettings
from tests.configs import trpo
from tests.games import Ring
from tests.support.env_idioms import Line


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def evaluate(*arguments):
        assert main(["evaluate", *map(str, arguments), "--out", "scores.json"]) == 0
        return json.loads((tmp_path / "scores.json").read_text())

    return evaluate


def test_scores_worked_by_hand():
    # The second episode ends after one step. An episode's last observation is not counted.
    seen = np.array([[[0, 1, 9], [0, 8, 8]], [[2, 3, 9], [0, 8, 8]]])
    rewards = np.array([[[1.0, 2], [0, 0]], [[0, 1], [0, 0]]])
    episodes = Episodes(
        ["a", "b"],
        seen,
        None,
        rewards,
        np.array([[[True, True], [True, False]]] * 2),
        np.zeros((2, 2), bool),
    )
    scores = score(episodes, Meter(Ring(), StateSettings()))

    # Team returns of 4 and 0 have a standard error of 2, and t(0.975, 1) is 12.706.
    assert scores["return"]["team"] == approx(
        {"mean": 2, "low": 2 - 25.412, "high": 2 + 25.412}, abs=1e-3
    )
    assert scores["return"]["a"]["mean"] == 1.5
    assert scores["success_rate"] == approx({"mean": 0.5, "low": 0.0945, "high": 0.9055}, abs=1e-4)
    assert scores["entropy"]["mixture"]["mean"] == approx(log(4) / 2)
    assert scores["coverage"]["states_per_episode"]["mean"] == (4 + 1) / 2
    assert (scores["coverage"]["states_seen"], scores["coverage"]["rarest_state_share"]) == (4, 0.5)


def test_it_scores_the_task_that_was_trained_on_or_another_zero_shot(evaluate, pretrained, capsys):
    plain = evaluate(pretrained)
    assert (plain["episodes"], plain["success_rate"]["mean"]) == (1000, 0)
    assert 4.1 < plain["entropy"]["mixture"]["low"] < plain["entropy"]["mixture"]["high"] < 4.52
    assert f"{plain['entropy']['mixture']['mean']:.3f}" in capsys.readouterr().out

    task = evaluate(pretrained, "--config", '{"env_config": {"goal": [8, 8]}}')
    assert task["entropy"] == plain["entropy"]
    assert task["success_rate"]["low"] > 0.3


def test_steps_horizon_and_likeliest_actions(evaluate, pretrained):
    scores = evaluate(pretrained, "--steps", 95, "--config", '{"horizon": 10, "explore": false}')
    assert (scores["episodes"], scores["env_steps"]) == (10, 100)
    assert scores["entropy"]["mixture"]["low"] == approx(scores["entropy"]["mixture"]["high"])


def test_render_writes_a_gif_and_keeps_an_earlier_one(evaluate, pretrained):
    evaluate(pretrained, "--episodes", 1, "--render")
    evaluate("--render", pretrained, "--episodes", 1)
    evaluate(pretrained, "--episodes", 1, "--render", "named.gif")
    for name in ("episode.gif", "episode_2.gif", "named.gif"):
        with Image.open(name) as gif:
            assert (gif.format, gif.size) == ("GIF", (320, 320))
            assert 40 < gif.n_frames <= 51


def test_a_checkpoint_cannot_choose_code_to_import(evaluate, build, tmp_path, capsys):
    path = build(trpo(env="tests.games:Aim")).save_to_path(tmp_path / "aim")
    assert main(["evaluate", path]) == 2
    assert "Name the environment with --env" in capsys.readouterr().err
    assert evaluate(path, "--env", "tests.games:Aim")["env_steps"] == 1000
    assert main(["evaluate", path, "--env", "tests.games:Aim", "--render"]) == 2
    assert "Aim cannot be rendered" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-c", '{"goal": [8, 8]}'], "unknown setting 'goal' under --config"),
        (["-c", '{"env_config": {"starts": [[1, 1]]}}'], "the environment's are agent_0."),
        (["--episodes", "0"], "'--episodes' cannot be 0"),
        (["--episodes", "1000000000"], "needs about"),
        (["--out", "no/such/folder.json"], "cannot write no/such/folder.json"),
        (["--out", "/proc/scores.json"], "cannot write /proc/scores.json"),
    ],
)
def test_bad_input_gets_one_line(pretrained, capsys, arguments, message):
    assert main(["evaluate", str(pretrained), *arguments]) == 2
    output = capsys.readouterr()
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err


class Beacon(gymnasium.Env):
    """One step. Its reward tells which arguments, and of which types, it was built with."""

    observation_space = action_space = Discrete(2)

    def __init__(self, goal=0, by_level=None, shape=(), scale=None):
        self.reward = (
            goal + (by_level or {}).get(2, 0) + 100 * isinstance(shape, tuple) * len(shape)
        )

    def reset(self, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.reward, True, False, {}


def test_env_config_is_evaluated_as_it_was_trained(evaluate, build, tmp_path):
    env_config = {"goal": np.int64(4), "by_level": {2: np.float32(30)}, "shape": (1, 1)}
    path = build(trpo(env=Beacon, env_config=env_config)).save_to_path(tmp_path / "class")
    for name in f"{__name__}:Beacon", f"{__name__}.Beacon":
        assert evaluate(path, "--env", name, "--episodes", 2)["return"]["team"]["mean"] == 234
    tune.register_env("beacon", lambda config: Beacon(**config))
    path = build(trpo(env="beacon", env_config={"goal": 4})).save_to_path(tmp_path / "registered")
    assert evaluate(path, "--env", f"{__name__}:Beacon")["return"]["team"]["mean"] == 4


def test_evaluation_says_what_it_cannot_reproduce(evaluate, build, tmp_path, capsys):
    config = trpo(env=Beacon, env_config={"goal": 4, "scale": lambda reward: reward})
    command = [build(config).save_to_path(tmp_path / "saved"), "--env", f"{__name__}:Beacon"]
    assert main(["evaluate", *command]) == 2
    assert "'scale' under env_config, which is not data" in capsys.readouterr().err
    assert evaluate(*command, "-c", "{env_config: {scale: null}}")["return"]["team"]["mean"] == 4

    for file in tmp_path.rglob("agent_0/metadata.json"):  # As version 0.1.0 saved such a task.
        metadata = json.loads(file.read_text())
        metadata["rllib_trpe"]["team"] = {"policy_of": {"agent_0": "agent_0"}}
        file.write_text(json.dumps(metadata))
    assert main(["evaluate", *command]) == 2
    assert "does not hold the env_config" in capsys.readouterr().err


class CostlyLine(Line):
    def get_reward(self, action):
        return -1.0


class SilentCostlyLine(CostlyLine):
    def step(self, actions):
        return *super().step(actions)[:4], {}


def test_success_comes_from_info_or_else_from_a_stated_rule(evaluate, build, tmp_path, capsys):
    path = build(trpo(env=CostlyLine)).save_to_path(tmp_path / "saved")

    def measure(env, rule="auto"):
        scores = evaluate(
            path, "--env", f"{__name__}:{env}", "--episodes", 200, "-c", f"{{success: {rule}}}"
        )
        assert f"An episode is a success if {scores['success_rule']}." in capsys.readouterr().out
        return scores["success_rate"]["mean"], scores["success_rule"]

    rate, rule = measure("CostlyLine")
    # A walker is 4 ahead within 6 steps with probability 8/64, and either of two with 15/64.
    assert (rate, rule) == (approx(15 / 64, abs=0.09), "info['is_success'] is true at its end")
    assert measure("SilentCostlyLine") == (rate, "it terminates, and is not truncated")
    assert measure("SilentCostlyLine", "truncated")[0] == approx(1 - rate)
    assert measure("SilentCostlyLine", "positive_reward")[0] == 0
    assert measure("SilentCostlyLine", -12)[0] == 1


def test_gymnasium_id_is_rendered_and_old_flags_work(evaluate, build, tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    path = build(trpo(env="MountainCar-v0", horizon=5)).save_to_path(tmp_path / "saved")
    scores = evaluate(
        path, "-e", "MountainCar-v0", "-r", "TRPO", "--steps", 0, "--episodes", 2, "--render"
    )
    assert scores["env_steps"] == 10
    with Image.open("episode.gif") as gif:
        assert gif.size == (600, 400)
