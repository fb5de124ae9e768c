"""Searches and schedulers under Tune."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.tune.schedulers import ASHAScheduler

from rllib_trpe import TRPE, games
from rllib_trpe.cli import main
from rllib_trpe.experiments.history import FOLLOWS_KEY
from rllib_trpe.experiments.logs import read_results
from tests.configs import same, saved_weights, trpe

SHORT = {"min_sample_timesteps_per_iteration": 2000}


def example(name, config=SHORT):
    return "example", "run", f"secret_room/{name}", "-n", "run", "-c", json.dumps(config)


def trials(run="run"):
    return [read_results(folder) for folder in sorted(Path("runs", run).glob("*_0*/"))]


def test_a_trial_in_a_reused_process_equals_one_built_afresh(train, build, one_by_one):
    grid = SHORT | {"seed": {"grid_search": [0, 1]}}
    said = train(*example("search_grid", grid), "-s", "{training_iteration: 2}")
    assert [len(results) for results in trials()] == [2] * 6
    assert len({results[0]["pid"] for results in trials()}) < 6
    assert f"rllib report {Path('runs/run').absolute()}\n" in said

    last = trials()[-1][-1]["config"]
    fresh = build(trpe(last["seed"], objective=last["objective"]))
    for _ in range(4):
        fresh.train()
    assert same(saved_weights("runs/run/TRPE_00005"), fresh.get_weights())
    assert type(TRPE.from_checkpoint("runs/run/TRPE_00005")) is TRPE
    (events,) = Path("runs/run/TRPE_00005").glob("events.out.tfevents.*")
    assert events.read_bytes().count(b"ray/tune/policy_entropy") >= 2  # Of both iterations.


def test_asha_ends_weak_trials_and_a_resume_leaves_them_ended(train, one_by_one):
    config = SHORT | {
        "lr": {"grid_search": [3e-3, 3e-3, 3e-3, 3e-3, 1e-9, 1e-9]},
        "max_kl": 0.02,
        "inner_steps": 3,
    }
    command = *example("search_asha", config), "--num-samples", 1, "-s", "{training_iteration: 12}"
    said, lengths = train(*command), [len(results) for results in trials()]
    assert max(lengths[:4]) == 12 > max(lengths[4:])
    assert re.search(r"^Best: +lr=0.003", said, re.MULTILINE)
    train(*command, "--resume")
    assert [len(results) for results in trials()] == lengths

    # On its own, the last trial would be the best that ASHA has seen, and run to the end.
    shutil.rmtree("runs/run/TRPE_00005")
    train(*command, "--resume")
    assert [len(results) for results in trials()] == lengths


def test_pbt_keeps_the_checkpoint_that_it_may_copy(train):
    config = SHORT | {"lr": {"grid_search": [3e-3, 1e-9]}, "gamma": 1.0, "seed": 0}
    schedule = "{perturbation_interval: 3, quantile_fraction: 0.5}"
    flags = "--num-samples", 1, "--scheduler-config", schedule, "--keep-checkpoints-num", 1
    train(*example("search_pbt", config), *flags, "-s", "{training_iteration: 8}")
    files = Path("runs/run/TRPE_00000").glob("checkpoint_*/taken_at.json")
    assert {json.loads(file.read_text())["training_iteration"] for file in files} == {6, 8}


def test_pbt_replaces_a_stuck_trials_rate_and_keeps_to_the_ranges(train, single_cpu):
    config = SHORT | {"lr": {"grid_search": [3e-3, 1e-9]}, "gamma": 1.0, "seed": 0}
    schedule = "{perturbation_interval: 3, quantile_fraction: 0.5}"
    command = *example("search_pbt", config), "--num-samples", 1, "--scheduler-config", schedule
    command += "--checkpoint-freq", 3
    output = train(*command, "-s", "{training_iteration: 8}")
    stuck = trials()[1]
    assert stuck[0]["config"]["lr"] == 1e-9
    assert stuck[-1]["config"]["lr"] >= 1e-4
    assert stuck[-1]["entropy"]["mixture"] > 3.3
    assert all(result["config"]["gamma"] <= 1 for results in trials() for result in results)
    assert f"lr={stuck[-1]['config']['lr']:.4g} gamma=" in output.rpartition("steps")[2]

    def read_configs_and_entropies():
        return [[(one["config"], one["entropy"]) for one in results] for results in trials()]

    state_file, log_file = Path("runs/run/scheduler.json"), Path("runs/run/pbt_global.txt")
    expected, expected_state = read_configs_and_entropies(), state_file.read_text()
    # As if a kill had come right after the first exploit, and then as if right before it.
    for has_exploited in True, False:
        for trial in Path("runs/run").glob("TRPE_*"):
            (trial / "finished.json").unlink()
            for file in trial.glob("checkpoint_*/taken_at.json"):
                taken_at = json.loads(file.read_text())
                is_copy = FOLLOWS_KEY in taken_at
                if taken_at["training_iteration"] > 3 or (is_copy and not has_exploited):
                    shutil.rmtree(file.parent)
        state_file.write_text(json.dumps({"next_round_time": 6 if has_exploited else 3}))
        earlier_log = log_file.read_text()
        train(*command, "-s", "{training_iteration: 8}", "--resume")
        assert read_configs_and_entropies() == expected
        assert json.loads(state_file.read_text()) == json.loads(expected_state)
        assert log_file.read_text().startswith(earlier_log)


def test_optuna_searches_by_fine_tuning_and_resumes_with_the_same_trials(train, one_by_one):
    config = SHORT | {"fine_tune_on": [{"goal": [3, 3]}], "fine_tune_steps": 400}
    command = *example("search_fine_tuning", config), "--num-samples", 3
    said, before = train(*command), trials()
    best = max(results[-1]["fine_tuning_return"] for results in before)
    assert f"with fine_tuning_return {best:.4g}" in said
    assert len({results[0]["config"]["min_randomness"] for results in before}) == 3

    train(*command, "--resume", "-s", "{training_iteration: 2}")
    assert [[one["config"] for one in results] for results in trials()] == [
        [results[0]["config"]] * 2 for results in before
    ]


def test_from_python_with_a_range_a_scheduler_and_reused_processes(ray_instance, tmp_path):
    config = trpe().training(lr=tune.loguniform(1e-4, 1e-2))
    search = tune.TuneConfig(
        num_samples=2,
        max_concurrent_trials=1,
        reuse_actors=True,
        metric="entropy/mixture",
        mode="max",
        scheduler=ASHAScheduler(max_t=3),
    )
    run = tune.RunConfig(storage_path=str(tmp_path), name="python", verbose=0)
    results = tune.Tuner("TRPE", param_space=config, tune_config=search, run_config=run).fit()
    assert len({result.config["lr"] for result in results}) == 2
    assert saved_weights(results.get_best_result().checkpoint.path).keys() == {"agent_0", "agent_1"}

    assert main(["report", str(tmp_path / "python"), "--out", str(tmp_path / "report")]) == 0
    with (tmp_path / "report/finals.csv").open() as file:
        assert {row["group"] for row in csv.DictReader(file)} == {
            f"lr={result.config['lr']:.4g}" for result in results
        }


def test_ppo_from_a_runs_folder_with_a_grid(train, pretrained, tmp_path):
    (tmp_path / "earlier/trial/checkpoint_000000").mkdir(parents=True)
    (tmp_path / "earlier/trial/checkpoint_000001").symlink_to(pretrained)
    config = {
        "lr": {"grid_search": [1e-4, 1e-3]},
        "callbacks": "rllib_trpe.EntropyObjectiveCallback",
    }
    train(
        *example("ppo_pretrained", config), "--pretrained", "earlier", "-s", "{timesteps_total: 1}"
    )
    assert [result["config"]["lr"] for (result,) in trials()] == [1e-4, 1e-3]
    assert all(result["entropy"]["mixture"] > 4 for (result,) in trials())


def test_one_of_rllibs_own_trains_resumes_and_is_evaluated(train, capsys):
    config = "{num_workers: 0, train_batch_size: 200, num_sgd_iter: 1, model: {fcnet_hiddens: [8]}}"
    command = "train", "--run", "PPO", "--env", "CartPole-v1", "-n", "run", "-c", config
    train(*command, "-s", "{training_iteration: 1}")
    said = train(*command, "-s", "{training_iteration: 2}", "--resume")
    assert [result["training_iteration"] for result in trials()[0]] == [1, 2]

    evaluate = re.search(r"^Next: +rllib (.*)", said, re.MULTILINE)[1].split()
    assert main(evaluate[:2]) == 2
    assert "by running code from it" in capsys.readouterr().err
    assert main([*evaluate, "--episodes", "5", "--out", "scores.json"]) == 0
    scores = json.loads(Path("scores.json").read_text())
    assert scores["return"]["team"]["mean"] == pytest.approx(scores["env_steps"] / 5)


class Idle(RLlibCallback):
    pass


def test_a_key_that_a_callback_turns_out_not_to_report_ends_the_run(train):
    config = SHORT | {"callbacks": "tests.test_searches.Idle"}
    said = train(*example("trpe_joint", config), "-s", "{policy_entrpy: 9}", status=2)
    assert "Did you mean 'policy_entropy'?" in said


def write_search(scheduler, learning_rates, **options):
    config = SHORT | {"lr": {"grid_search": learning_rates}, "seed": 0}
    experiment = {"run": "TRPE", "env": "secret_room", "metric": "entropy/mixture"}
    experiment |= {"config": config, "scheduler": scheduler, "scheduler_config": options}
    Path("search.yaml").write_text(json.dumps({"run": experiment}))
    return "train", "file", "search.yaml", "-s", "{training_iteration: 20}"


def test_median_rule_acts_by_default_and_remembers_after_a_resume(train, one_by_one):
    command = write_search("median_stopping_rule", [3e-3, 1e-9], min_samples_required=1)
    train(*command)
    assert [len(results) for results in trials()] == [20, 2]  # A tenth is the grace period.
    shutil.rmtree("runs/run/TRPE_00001")
    train(*command, "--resume")
    assert [len(results) for results in trials()] == [20, 2]


def test_hyperband_resumes_inside_a_bracket(train, single_cpu):
    # Its brackets: two trials run for 3 iterations, and the best of three goes on after 1.
    command = write_search("hyperband", [3e-3, 3e-3, 1e-9, 3e-3, 1e-9], max_t=3)
    train(*command)
    assert [len(results) for results in trials()] == [3, 3, 1, 3, 1]
    Path("runs/run/TRPE_00003/finished.json").unlink()
    for checkpoint in sorted(Path("runs/run/TRPE_00003").glob("checkpoint_*"))[1:]:
        shutil.rmtree(checkpoint)
    assert "TRPE_00003 resumes from" in train(*command, "--resume")
    assert [len(results) for results in trials()] == [3, 3, 1, 3, 1]
    assert Path("runs/run/TRPE_00003/finished.json").exists()


def test_falling_result_stops_a_trial_when_it_has_fallen_to_its_limit(train):
    game = games.spiral_game()  # Its path is relative, though trials run in another directory.
    np.savez("game.npz", rewards=game.rewards, transitions=game.transitions, start=game.start)
    flags = [
        "-c",
        "{seed: 0, min_sample_timesteps_per_iteration: 2000}",
        "-s",
        "{nash_gap: 0.02, training_iteration: 50}",
    ]
    train("train", "--algo", "IndependentPG", "--env", "game.npz", "-n", "run", *flags)
    *earlier, last = (result["nash_gap"] for result in trials()[0])
    assert min(earlier) > 0.02 >= last
