import csv
import json
from html.parser import HTMLParser

import pytest
from PIL import Image
from pytest import approx

from rllib_trpe.cli import main
from rllib_trpe.experiments.provenance import describe_start
from rllib_trpe.experiments.reports.curves import draw_curves, mean_curve
from rllib_trpe.experiments.reports.trials import read_trials
from tests.configs import trpe

STEPS = "num_env_steps_sampled_lifetime"


def write_trial(folder, curve, done=True, tail="", **settings):
    folder.mkdir(parents=True)
    (folder / "params.json").write_text(json.dumps({"env": "secret_room", **settings}))
    lines = [{STEPS: steps, "entropy": {"mixture": value}, "done": False} for steps, value in curve]
    lines[-1]["done"] = done
    (folder / "result.json").write_text("".join(f"{json.dumps(line)}\n" for line in lines) + tail)


def report(tmp_path, *runs):
    assert (
        main(["report", *(str(tmp_path / run) for run in runs), "--out", str(tmp_path / "out")])
        == 0
    )
    tables = []
    for name in "curves.csv", "finals.csv":
        with (tmp_path / "out" / name).open(newline="", encoding="utf-8") as file:
            tables.append(list(csv.DictReader(file)))
    return *tables, (tmp_path / "out/report.html").read_text(encoding="utf-8")


def numbers(row):
    return [float(row[key] or "nan") for key in ("steps", "trials", "mean", "low", "high")]


def test_seeds_are_pooled_across_runs_and_resumed_and_unfinished_trials_are_right(tmp_path):
    # Resumed from step 10, so the first reports of 20 and 30 are void.
    write_trial(
        tmp_path / "a/TRPE_0", [(10, 1), (20, 9), (30, 9), (20, 2), (30, 3)], seed=0, lr=0.1
    )
    write_trial(tmp_path / "b/TRPE_0", [(10, 3), (30, 5)], seed=1, lr=0.1)
    write_trial(tmp_path / "b/TRPE_1", [(10, 2)], done=False, tail='{"cut sho', seed=2, lr=0.1)
    write_trial(tmp_path / "b/TRPE_2", [(10, 0), (20, 4)], done=False, seed=0, lr=0.2)
    write_trial(tmp_path / "b/TRPE_3", [(10, 2)], done=False, seed=1, lr=0.2)
    curves, finals, page = report(tmp_path, "a", "b", "a/TRPE_0")

    # t(0.975, 2) = 4.303 and t(0.975, 1) = 12.706.
    first, second, third = (numbers(row) for row in curves if row["group"] == "lr=0.1")
    assert first == approx([10, 3, 2, 2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5], abs=1e-3)
    assert second == approx([20, 2, 3, 3 - 12.706, 3 + 12.706], abs=1e-3)
    assert [row["group"] for row in finals] == ["lr=0.1", "lr=0.2"]
    assert numbers(finals[0]) == third == approx([30, 2, 4, -8.706, 16.706], abs=1e-3)
    assert numbers(finals[1])[:3] == [10, 2, 1]
    assert "2 of 3" in page
    assert Image.open(tmp_path / "out/mixture_entropy.png").format == "PNG"


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "=1+1", r"_$\frac$ {{ 1 }} 名"])
def test_names_stay_text(tmp_path, name):
    for index, value in enumerate([1, 2]):
        write_trial(
            tmp_path / f"run/TRPE_{index}", [(10, value)], **{name.replace("/", ""): name * value}
        )
    _, finals, page = report(tmp_path, "run")
    assert finals[0]["group"].endswith(name)
    assert not finals[0]["group"].startswith("=")

    parser, tags, texts = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(page)
    assert "script" not in tags
    assert any(name in text for text in texts)


def test_the_page_holds_its_pictures_and_an_earlier_report_stays(build, tmp_path, monkeypatch):
    write_trial(tmp_path / "run/TRPE_0", [(10, 1)])
    algorithm = build(trpe())
    algorithm.train()
    algorithm.save_to_path(tmp_path / "run/TRPE_0/checkpoint_000000")
    visits = json.loads((tmp_path / "run/TRPE_0/checkpoint_000000/visits.json").read_text())
    assert visits["counts"]["agent_0"][2][2] >= 20  # Where it starts.
    assert sum(map(sum, visits["counts"]["agent_1"])) == 1000

    monkeypatch.chdir(tmp_path)
    assert [main(["report", "run"]) for _ in range(2)] == [0, 0]
    for folder in "report", "report_2":
        page = (tmp_path / folder / "report.html").read_text(encoding="utf-8")
        assert page.count(" src=") == page.count(' src="data:image/png') == 2


def write_manifest(directory, **entries):
    experiment = {"scheduler": "fifo", "restore": None}
    (directory / "run.json").write_text(json.dumps({"experiment": experiment, **entries}))


def list_groups(tmp_path):
    runs = [path.name for path in tmp_path.iterdir()]
    return {row["group"]: int(row["trials"]) for row in report(tmp_path, *runs)[1]}


def test_policies_and_callbacks_set_groups_apart(tmp_path):
    for seed in 0, 1:
        write_trial(tmp_path / f"a/TRPE_{seed}", [(10, 1)], seed=seed, policies={"team": []})
        write_trial(tmp_path / f"b/TRPE_{seed}", [(10, 1)], seed=seed, policies={"x": [], "y": []})
    write_trial(tmp_path / "c/TRPE_0", [(10, 1)], policies={"team": []}, callbacks="Curriculum")
    assert list_groups(tmp_path) == {
        'policies=["team"]': 2,
        'policies=["team"] callbacks=Curriculum': 1,
        'policies=["x", "y"]': 2,
    }


@pytest.mark.parametrize("is_recorded", [False, True])
def test_runs_of_different_lengths_are_different_groups(tmp_path, is_recorded):
    for name, limit, steps in [
        ("a", 20_000, 20_000),
        ("b", 20_000, 20_040),
        ("c", 300_000, 300_000),
    ]:
        write_trial(tmp_path / name / "TRPE_0", [(steps, 1)])
        if is_recorded:
            write_manifest(tmp_path / name, stop={STEPS: limit})
    assert list_groups(tmp_path) == {f"{STEPS}=20000": 2, f"{STEPS}=300000": 1}


def test_each_starting_checkpoint_is_a_group_unless_only_its_seed_differs(tmp_path):
    starts = [(0, 0, "mixture"), (0, 1, "mixture"), (1, 1, "mixture"), (2, 1, "joint")]
    source = tmp_path / "source/pre"
    for index, (trial, number, objective) in enumerate(starts):
        (checkpoint := source / f"TRPE_{trial}/checkpoint_{number}").mkdir(parents=True)
        write_manifest(source)
        (checkpoint / "taken_at.json").write_text(json.dumps({"training_iteration": number}))
        settings = {"seed": trial, "objective": objective}
        checkpoint.with_name("params.json").write_text(json.dumps(settings))
        write_trial(tmp_path / f"runs/{index}/TRPO_0", [(10, 1)])
        identity = describe_start(checkpoint)
        write_manifest(tmp_path / f"runs/{index}", start=str(checkpoint), start_identity=identity)
    write_trial(tmp_path / "runs/scratch/TRPO_0", [(10, 1)])
    assert list_groups(tmp_path / "runs") == {
        "pretrained=pre/TRPE_0/checkpoint_0": 1,
        "pretrained=pre/*/checkpoint_1": 2,
        "pretrained=pre/TRPE_2/checkpoint_1": 1,
        "from scratch": 1,
    }


@pytest.mark.parametrize("values", [[1, 3], [1, 3, 8]])
def test_bands_lie_inside_the_axes(tmp_path, values):
    for seed, value in enumerate(values):
        write_trial(tmp_path / f"run/TRPE_{seed}", [(10, value), (20, value)], seed=seed)
    curve = mean_curve(read_trials([tmp_path / "run"]), "entropy/mixture")
    (axes,) = draw_curves({"group": curve}, "entropy").axes
    band, (bottom, top) = axes.collections[0].get_paths()[0].vertices[:, 1], axes.get_ylim()
    assert bottom < band.min() <= 1 < max(values) <= band.max() < top


def test_one_agents_entropy_is_drawn_once(tmp_path):
    write_trial(tmp_path / "run/TRPE_0", [(10, 1)])
    result = {STEPS: 10, "entropy": dict.fromkeys(["mixture", "joint", "disjoint"], 1)}
    result["env_runners"] = {"agent_episode_returns_mean": {"agent_0": 0}}
    (tmp_path / "run/TRPE_0/result.json").write_text(f"{json.dumps(result)}\n")
    report(tmp_path, "run")
    assert [file.name for file in (tmp_path / "out").glob("*.png")] == ["mixture_entropy.png"]
