"""Experiment files and flags, checked in this process. Nothing here starts a trial."""

import codecs

import pytest
from ray.tune.utils import flatten_dict

from rllib_trpe import InputError, cli, start_ray
from rllib_trpe.experiments.directions import is_limit_reached
from rllib_trpe.experiments.examples import examples
from rllib_trpe.experiments.files import parse_experiment, read_experiments
from rllib_trpe.experiments.plan import Plan
from rllib_trpe.experiments.results import known_keys
from rllib_trpe.experiments.yaml_files import parse_yaml
from tests.configs import trpe, trpo

CLEAN = """\
room:
  run: TRPE
  env: secret_room
  stop:
    num_env_steps_sampled_lifetime: 1000000
  config:
    objective: joint
    lr: 0.00001
    episodes_per_epoch: 100
"""


class Started(BaseException):
    pass


@pytest.fixture
def main(monkeypatch, tmp_path, capsys):
    """The command's status and error output. Where it would start training, it raises `Started`."""
    options = {}

    def check_resources(plan, continues):
        raise Started(plan, options)

    monkeypatch.setattr(
        "rllib_trpe.experiments.startup.start_for_trials", lambda given, _: options.update(given)
    )
    monkeypatch.setattr("rllib_trpe.experiments.train.check_resources", check_resources)
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (cli.main(arguments), capsys.readouterr().err)


def plan_of(file, **flags):
    (entries,) = read_experiments(file).values()
    return Plan(parse_experiment(entries, flags))


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.00001", "1e-5")
        .replace("1000000", "1e6")
        .replace("100\n", "1e2\n")
        .encode(),
        CLEAN.replace("1000000", "1_000_000").encode(),
        f"---\n# café\n{CLEAN}  checkpoint_config:\n\n\n".encode(),
        CLEAN.replace("  env: secret_room\n", "").encode() + b"    env: secret_room",
        CLEAN.encode() + b"    env_config:\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_plan(tmp_path, saved):
    (tmp_path / "room.yaml").write_bytes(saved)
    plan = plan_of(tmp_path / "room.yaml")
    assert plan.experiment.limits() == {"num_env_steps_sampled_lifetime": 1_000_000}
    config = plan.variants[0].config
    assert (config.env, config.objective, config.lr) == ("secret_room", "joint", 1e-5)
    assert repr(config.episodes_per_epoch) == "100"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "objective",
            "objectiv",
            "unknown setting 'objectiv' under config. Did you mean 'objective'?",
        ),
        ("joint", "joined", "unknown objective 'joined'. Did you mean 'joint'?"),
        (
            "joint",
            "{grid_search: [joint, both]}",
            "unknown objective 'both'. Choose from coverage, disjoint, joint, mixture.",
        ),
        ("joint", "{grid_search: []}", "a grid_search needs a list of values"),
        ("joint", "{grid_search: 3}", "a grid_search needs a list of values"),
        (
            "secret_room",
            "secret_rom",
            "unknown environment 'secret_rom'. Did you mean 'secret_room'?",
        ),
        ("TRPE", "TREP", "unknown algorithm 'TREP'. Did you mean"),
        ("  run: TRPE\n", "", "'run' is missing."),
        ("  env: secret_room\n", "", "'env' is missing."),
        ("stop", "stopp", "unknown setting 'stopp'. Did you mean 'stop'?"),
        (
            "num_env_steps_sampled_lifetime",
            "entropy/mixtur",
            "unknown result 'entropy/mixtur' under stop. Did you mean 'entropy/mixture'?",
        ),
        ("0.00001", "{uniform: [2, 1]}", "uniform needs a rising range"),
        ("0.00001", "{loguniform: [0, 1]}", "'loguniform' cannot be [0, 1]"),
        ("  stop:", "  num_samples: 1e6\n  stop:", "1,000,000 trials. At most 10,000"),
        ("  stop:", "  scheduler: ash\n  stop:", "Did you mean 'asha'?"),
        ("  stop:", "  scheduler: asha\n  stop:", "needs a 'metric'"),
        ("  stop:", "  scheduler: asha\n  metric: entropy/joint\n  stop:", "needs 'max_t'"),
        (
            "  stop:",
            "  metric: entropy/join\n  stop:",
            "under metric. Did you mean 'entropy/joint'?",
        ),
        (
            "  stop:",
            "  scheduler: asha\n  scheduler_config: {grace: 1}\n  stop:",
            "unknown setting 'grace'",
        ),
        (
            "  stop:",
            "  scheduler: pbt\n  metric: entropy/joint\n"
            "  scheduler_config: {hyperparam_mutations: {momentum: [0.5, 2]}}\n  stop:",
            "'momentum' cannot be 2",
        ),
        ("  stop:", "  search_alg: optuna\n  stop:", "optuna needs a 'metric' and ranges"),
        ("  stop:", "  restore: nowhere\n  stop:", "nowhere: no such directory"),
        (
            CLEAN,
            "a: {run: PPO, env: secret_room, config: {observation_filter: MeanStdFilter}}",
            "no longer reads 'observation_filter'",
        ),
        (
            CLEAN,
            "a: {run: PPO, env: CartPole-v1, config: {model: {use_attention: true}}}",
            "dropped the setting 'use_attention'",
        ),
        (
            CLEAN,
            "a: {run: PPO, env: CartPole-v1, config: {num_workers: 1, num_env_runners: 2}}",
            "'num_env_runners' is given twice",
        ),
        (CLEAN, "a: {run: A3C, env: CartPole-v1}", "unknown algorithm 'A3C'"),
        (
            "1000000",
            "lots",
            "lifetime' under stop cannot be 'lots': should be a valid number.",
        ),
        ("0.00001", "-1", "'lr' cannot be -1: should be greater than 0."),
        ("0.00001", "fast", "'lr' cannot be 'fast'"),
        ("100\n", "2.5\n", "'episodes_per_epoch' cannot be 2.5"),
        ("lr: 0.00001", "gamma: 1.5", "'gamma' under config cannot be 1.5"),
        ("lr: 0.00001", "num_env_runners: two", "'num_env_runners' under config cannot be 'two'"),
        ("lr: 0.00001", "num_env_runners: -1", "'num_env_runners' under config cannot be -1"),
        ("lr: 0.00001", "env_config: {goal: [3, 30]}", "'goal' under env_config cannot be [3, 30]"),
        ("lr: 0.00001", "env_config: 3", "'env_config' under config cannot be 3"),
        ("lr: 0.00001", "model: {vf_share_layers: true}", "'vf_share_layers' is not supported"),
        ("lr: 0.00001", "model_config: {fcnet_hidden: [8]}", "Did you mean 'fcnet_hiddens'?"),
        ("lr: 0.00001", "evaluation_config: {explor: false}", "Did you mean 'explore'?"),
        (
            "lr: 0.00001",
            "timesteps_per_iteration: 5",
            "RLlib has dropped the setting 'timesteps_per_iteration'.",
        ),
        (
            "lr: 0.00001",
            "callbacks: no.such.Class",
            "'callbacks': cannot import 'no.such.Class'",
        ),
        ("lr: 0.00001", "framework: tf2", "RLlib supports only torch now."),
        ("lr: 0.00001", "objective: mixture", 'line 8: found duplicate key "objective".'),
        ("    lr", "\tlr", "line 8: found character '\\t' that cannot start any token."),
        ("joint", "[joint", "line 8:"),
        ("  stop:", "  pretrained: nowhere\n  stop:", "nowhere: no such directory."),
        (
            "  stop:",
            "  storage_path: room.yaml/below\n  stop:",
            "room.yaml/below: Not a directory",
        ),
        (
            "  stop:",
            "  checkpoint_config: {num_to_keep: 0}\n  stop:",
            "'num_to_keep' under checkpoint_config cannot be 0",
        ),
        ("room:\n  run", "a/room:\n  run", "cannot be a directory's name"),
        ("TRPE", "trpe", "Did you mean 'TRPE'?"),
        ("0.00001", "{quniform: [0.85, 1, 0.1]}", "quniform cannot be [0.85, 1, 0.1]"),
        ("lr: 0.00001", "model_config: {use_lstm: true}", "Set 'recurrent'"),
        (
            "lr: 0.00001",
            "restart_failed_sub_environments: true",
            "does not use 'restart_failed_sub",
        ),
        (
            "  stop:",
            "  scheduler: pbt\n  search_alg: optuna\n  metric: entropy/joint\n"
            "  scheduler_config: {hyperparam_mutations: {gamma: [0.5, 1]}}\n  stop:",
            "'scheduler' is pbt",
        ),
        (
            CLEAN,
            "a: {run: DQN, env: CartPole-v1, config: {noisy: true}}",
            "no longer reads 'noisy'",
        ),
        (
            CLEAN,
            "a: {run: DQN, env: CartPole-v1, config: {adam_epsilon: 0.1}}",
            "reads 'adam_epsilon'",
        ),
        (CLEAN, "a: {run: APPO, env: CartPole-v1, config: {vtrace: false}}", "reads 'vtrace'"),
        (
            CLEAN,
            "a: {run: SAC, env: Pendulum-v1, config: {q_model_config: {fcnet_hiddens: [8]}}}",
            "'fcnet_hiddens' is [8] under q_model_config and [256, 256] under policy_model_config",
        ),
        (CLEAN, "a: {run: PPO, env: CartPole-v1, config: {env_config: {g: 1}}}", "argument 'g'"),
        (CLEAN, "", "holds no experiment"),
        (CLEAN, "run: TRPE", "'run' is no experiment"),
        (
            CLEAN,
            "a: {run: PPO, env: secret_room, config: {clip_parm: 1}}",
            "Did you mean 'clip_param'?",
        ),
        (CLEAN, "a: {run: PPO, env: CartPol-v1}", "Did you mean 'CartPole-v1'?"),
        (CLEAN, CLEAN + "second: {run: TRPE}", "second: 'env' is missing."),
    ],
)
def test_a_bad_file_gets_one_line_before_any_training(main, tmp_path, old, new, message):
    (tmp_path / "room.yaml").write_text(CLEAN.replace(old, new))
    status, error = main("train", "file", "room.yaml")
    assert (status, error.count("\n")) == (2, 1)
    assert error.startswith("room.yaml: ")
    assert message in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train file absent.yaml", "absent.yaml: no such file."),
        ("train -f .", "is a directory"),
        ("train", "give either 'file PATH' or"),
        ("train --algo TRPE --env secret_room --config {lr", "--config: line 1:"),
        ("train --algo TRPE --env secret_room --stop 5", "--stop: needs a mapping"),
        ("train --algo TRPE --env secret_room --seed x", "--seed: invalid int value"),
        ("train --algo TRPE --env secret_room --trace", "--trace is gone"),
        ("train --algo TRPE --env secret_room --framework tf", "supports only torch"),
        ("train --algo TRPE --env secret_room --ray-num-cpus -1", "--ray-num-cpus"),
        (
            "train --algo TRPE --env secret_room --ray-address a:1 --ray-num-cpus 1",
            "a cluster that is running",
        ),
        ("example run secret_room/trpe_mixtur", "Did you mean 'secret_room/trpe_mixture'?"),
        ("example run secret_room/ppo_pretrained", "--pretrained"),
        ('train --algo TRPE --env secret_room --resources-per-trial {"gpus":1}', "mean 'gpu'?"),
        ("evaluate", "name a checkpoint"),
        ("report .", "holds no trial"),
        ("evaluate .", "not a checkpoint"),
    ],
)
def test_bad_arguments_get_one_line(main, arguments, message):
    status, error = main(*arguments.split())
    assert (status, error.count("\n")) == (2, 1)
    assert message in error


def test_flags_override_the_file(main, tmp_path, monkeypatch):
    (tmp_path / "room.yaml").write_text(CLEAN + "    env_config: {horizon: 9, goal: [1, 1]}")
    config = '{"lr": 1e-3, "env_config": {"horizon": 20}}'
    with pytest.raises(
        Started,
    ) as started:
        main(
            "train",
            "-f",
            "room.yaml",
            "-c",
            config,
            "-s",
            '{"training_iteration": 2}',
            "--seed",
            "7",
            "--ray-num-cpus",
            "3",
            "--checkpoint-freq",
            "4",
        )
    plan, options = started.value.args
    experiment, space = plan.experiment, plan.variants[0].config
    assert options["num_cpus"] == 3
    assert (space["lr"], space["seed"], space["objective"]) == (1e-3, 7, "joint")
    assert space["env_config"] == {"horizon": 20, "goal": [1, 1]}
    assert experiment.limits() == {"training_iteration": 2}
    assert experiment.checkpoints().checkpoint_frequency == 4


def test_a_python_file(tmp_path):
    (tmp_path / "room.py").write_text(
        "from rllib_trpe import TRPEConfig\n"
        "config = TRPEConfig().environment('secret_room').training(objective='joint')\n"
        "stop = {'entropy/joint': 3.8}\n"
    )
    plan = plan_of(tmp_path / "room.py")
    assert (plan.variants[0].config.objective, plan.experiment.limits()) == (
        "joint",
        {"entropy/joint": 3.8},
    )


def test_a_grid_on_ppo_reaches_rllib_under_the_names_that_it_applies(tmp_path):
    grid = (
        "{model_config: {grid_search: [{fcnet_hiddens: [4]}]}, num_epochs: {grid_search: [1e1, 2]}}"
    )
    (tmp_path / "room.yaml").write_text(f"a: {{run: PPO, env: secret_room, config: {grid}}}")
    configs = [variant.config for variant in plan_of(tmp_path / "room.yaml").variants]
    assert [config.model_config["fcnet_hiddens"] for config in configs] == [[4], [4]]
    assert repr([config.num_epochs for config in configs]) == "[10, 2]"


def test_anchors_templates_and_several_documents(tmp_path):
    (tmp_path / "room.yaml").write_text(
        ".base: &base {run: TRPE, env: secret_room, config: &own {lr: 1e-4}}\n"
        "first: {<<: *base, config: {<<: *own, objective: joint}}\n"
        "second: *base\n"
        "---\n"
        "third: {run: TRPO, config: {env_config: {g: 1e1, disable_env_checker: no}}}\n"
    )
    experiments = read_experiments(tmp_path / "room.yaml")
    assert list(experiments) == ["first", "second", "third"]
    assert experiments["first"]["config"] == {"lr": 1e-4, "objective": "joint"}
    assert (
        repr(experiments["third"]["config"]["env_config"])
        == "{'g': 10, 'disable_env_checker': False}"
    )


def test_a_file_for_the_old_command(tmp_path):
    (tmp_path / "old.yaml").write_text(
        """
cartpole-ppo:
    env: CartPole-v1
    run: PPO
    local_dir: here
    checkpoint_freq: 2
    checkpoint_score_attr: min-episode_len_mean
    stop:
        sampler_results/episode_reward_mean: 150
        timesteps_total: 100000
    config:
        framework: torch
        num_gpus: 0
        num_workers: 1
        num_sgd_iter: 6
        sgd_minibatch_size: 64
        model: {fcnet_hiddens: [32], fcnet_activation: linear, vf_share_layers: True}
"""
    )
    plan = plan_of(tmp_path / "old.yaml")
    experiment, config = plan.experiment, plan.variants[0].config
    assert (config.num_env_runners, config.num_epochs, config.minibatch_size) == (1, 6, 64)
    assert config.model_config["fcnet_hiddens"] == [32]
    assert experiment.limits() == {
        "env_runners/episode_return_mean": 150,
        "num_env_steps_sampled_lifetime": 100_000,
    }
    kept = experiment.checkpoints()
    assert (experiment.storage_path, kept.checkpoint_frequency) == ("here", 2)
    assert (kept.checkpoint_score_attribute, kept.checkpoint_score_order) == (
        "env_runners/episode_len_mean",
        "min",
    )


def test_ranges_are_drawn_from_the_seed_and_samples_get_seeds_of_their_own(tmp_path):
    def searched(config, **flags):
        (tmp_path / "room.yaml").write_text(
            f"a: {{run: TRPE, env: secret_room, num_samples: 3, config: {config}}}"
        )
        return [variant.config for variant in plan_of(tmp_path / "room.yaml").variants]

    ranges = "{lr: {loguniform: [1e-4, 1e-2]}, inner_steps: {randint: [1, 4]}}"
    rates = [config.lr for config in searched(ranges)]
    assert len({rate for rate in rates if 1e-4 <= rate <= 1e-2}) == 3
    assert [config.lr for config in searched(ranges)] == rates
    assert [config.seed for config in searched("{seed: 5}")] == [5, 6, 7]
    assert [config.seed for config in searched("{seed: {grid_search: [0, 1]}}")] == [
        0,
        1,
        2,
        3,
        4,
        5,
    ]
    assert len({config.seed for config in searched("{}")}) == 3


@pytest.mark.parametrize(
    ("run", "env"), [("DQN", "secret_room"), ("SAC", "Pendulum-v1"), ("APPO", "secret_room")]
)
def test_rllibs_other_algorithms_build_and_sample(build, tmp_path, run, env):
    (tmp_path / "a.yaml").write_text(
        f"a: {{run: {run}, env: {env}, config: {{num_env_runners: 0}}}}"
    )
    algorithm = build(plan_of(tmp_path / "a.yaml").variants[0].config)
    assert len(algorithm.env_runner.sample(num_episodes=1)[0]) in (50, 200)


@pytest.mark.parametrize("name", examples())
def test_every_example_builds_and_trains(build, tmp_path, name):
    flags = {}
    if "  pretrained:" in examples()[name].read_text():
        flags["pretrained"] = build(trpe(env=name.partition("/")[0])).save_to_path(tmp_path)
    plan = plan_of(examples()[name], **flags)
    config = plan.variants[0].config.copy(copy_frozen=False)
    result = flatten_dict(build(config.reporting(min_sample_timesteps_per_iteration=0)).train())
    assert all(0 < result[key] <= limit for key, limit in plan.experiment.limits().items())


@pytest.mark.parametrize(("make", "scored"), [(trpe, True), (trpo, False)])
def test_every_key_that_stop_accepts_is_reported(build, make, scored):
    algorithm = build(make().evaluation(evaluation_interval=1))
    assert known_keys(algorithm.config, scored) <= flatten_dict(algorithm.train()).keys()


def test_an_environment_in_the_config_flag_overrides_the_files():
    experiment = parse_experiment(
        {"run": "TRPE", "env": "reacher"}, {"config": {"env": "push_box"}}
    )
    assert Plan(experiment).variants[0].config.env == "push_box"


def make_alias_bomb():
    lines = ["a0: &a0 [x]"]
    lines += [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 10)]
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (make_alias_bomb(), "more than 200,000 values"),
        (make_alias_bomb().replace("a0", "a.0"), "more than 200,000 values"),
        ("a: [" + "1," * 200_000 + "]", "more than 200,000 values"),
        ("a: " + "[" * 1000 + "]" * 1000, "nested more than 50 levels"),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(999)),
            "nested more",
        ),
        ("a: &a {run: TRPE, config: *a}", "&a contains an alias of itself"),
        (CLEAN + "#" * 1_000_000, "more than 1,000,000 bytes"),
        (CLEAN + "    model_config: {fcnet_hiddens: [1e5, 1e5]}", "10,000,200,000 weights"),
        (CLEAN.replace("100\n", "1e12\n"), "'episodes_per_epoch' 1,000,000,000,000"),
        (CLEAN + "  num_samples: 10_001", "10,001 trials"),
    ],
    ids=range(10),
)
def test_input_past_a_limit_is_rejected_before_ray_starts(
    main, monkeypatch, tmp_path, text, message
):
    monkeypatch.delattr("rllib_trpe.experiments.startup.start_for_trials")
    (tmp_path / "room.yaml").write_text(text)
    status, error = main("train", "file", "room.yaml")
    assert (status, error.count("\n")) == (2, 1)
    assert message in error


def test_experiment_names_stay_text_and_only_anchors_make_an_x_template(tmp_path):
    names = ["x-axis", "0.10", "0.1", "no", "1e3", "null", "2027-01-08"]
    text = "x-base: &base {run: TRPE}\nx-notes: {author: me}\n"
    (tmp_path / "room.yaml").write_text(
        text + "".join(f"{name}: {{run: TRPE}}\n" for name in names)
    )
    assert list(read_experiments(tmp_path / "room.yaml")) == names


def make_plan(text, **flags):
    return Plan(parse_experiment(parse_yaml(text), flags))


def test_none_is_accepted_as_python_spells_it():
    plan = make_plan("{run: TRPE, env: secret_room, config: {min_randomness: None, seed: None}}")
    assert plan.variants[0].config.min_randomness is None


@pytest.mark.parametrize(
    ("limits", "result", "is_reached"),
    [
        ({"nash_gap": 0.1}, {"nash_gap": 0.5}, False),
        ({"nash_gap": 0.1}, {"nash_gap": 0.1}, True),
        ({"exploitability/min_player": 0.1}, {"exploitability/min_player": 0.05}, True),
        ({"policy_entropy": 0.5}, {"policy_entropy": 1.3}, False),
        ({"entropy/mixture": 4}, {"entropy/mixture": 3}, False),
        ({"max-nash_gap": 2}, {"nash_gap": 3}, True),
        ({"min-episode_len_mean": 20}, {"env_runners/episode_len_mean": 19}, True),
        ({"nash_gap": 0.1}, {"nash_gap": float("nan")}, False),
    ],
)
def test_limit_is_reached_from_the_side_that_its_result_comes_from(limits, result, is_reached):
    experiment = parse_experiment({"run": "TRPE", "stop": limits}, {})
    assert is_limit_reached(experiment.limits(), result) == is_reached


def test_falling_metric_is_minimized_unless_the_mode_says_otherwise():
    entries = {"run": "IndependentPG", "metric": "nash_gap", "checkpoint_score_attr": "nash_gap"}
    experiment = parse_experiment(entries, {})
    assert (experiment.goal()[1], experiment.checkpoints().checkpoint_score_order) == ("min", "min")
    assert parse_experiment(entries | {"mode": "max"}, {}).goal()[1] == "max"


@pytest.mark.parametrize(
    ("stop", "time_attr", "interval"),
    [
        ({"training_iteration": 40}, "training_iteration", 4),
        ({"timesteps_total": 1e6}, "num_env_steps_sampled_lifetime", 100_000),
        ({"entropy/joint": 4}, "time_total_s", 60),
    ],
)
def test_schedulers_act_within_the_run_by_default(stop, time_attr, interval):
    text = "{run: TRPE, env: secret_room, metric: entropy/joint, num_samples: 3, config: {seed: 0}}"
    median = make_plan(text, stop=stop, scheduler="median_stopping_rule").scheduler
    assert (median._time_attr, median._grace_period) == (time_attr, interval)
    mutations = {"hyperparam_mutations": {"lr": {"loguniform": [1e-4, 1e-2]}}}
    plan = make_plan(text, stop=stop, scheduler="pbt", scheduler_config=mutations)
    assert (plan.scheduler._time_attr, plan.scheduler._perturbation_interval) == (
        time_attr,
        interval,
    )
    assert len({variant.config.lr for variant in plan.variants}) == 3


def test_old_settings_take_effect_under_their_new_names():
    def make_config(run, env, settings):
        return make_plan(f"{{run: {run}, env: {env}, config: {settings}}}").variants[0].config

    networks = "q_model_config: {fcnet_hiddens: [8]}, policy_model_config: {fcnet_hiddens: [8]}"
    sac = make_config(
        "SAC", "Pendulum-v1", f"{{optimization: {{actor_learning_rate: 0.005}}, {networks}}}"
    )
    assert (sac.actor_lr, sac.model_config["fcnet_hiddens"]) == (0.005, [8])
    dqn = make_config("DQN", "CartPole-v1", "{hiddens: [128], _enable_new_api_stack: true}")
    assert dqn.model_config["head_fcnet_hiddens"] == [128]
    old_stack = make_config(
        "PPO", "CartPole-v1", "{_enable_new_api_stack: false, model: {fcnet_hiddens: [8]}}"
    )
    assert (old_stack.model["fcnet_hiddens"], old_stack.enable_rl_module_and_learner) == (
        [8],
        False,
    )
    evaluated = make_config("PPO", "CartPole-v1", "{evaluation_config: {num_envs_per_worker: 3}}")
    assert evaluated.get_evaluation_config_object().num_envs_per_env_runner == 3
    grid = make_plan("{run: TRPE, env: {grid_search: [secret_room, push_box]}}")
    assert [variant.config.env for variant in grid.variants] == ["secret_room", "push_box"]


CORRIDOR = "ray.rllib.examples.envs.classes.simple_corridor.SimpleCorridor"


@pytest.mark.parametrize(
    ("run", "env", "settings", "max_length"),
    [
        ("PPO", "FrozenLake-v1", {}, 100),
        ("PPO", "Pendulum-v1", {"horizon": 7, "observation_filter": "MeanStdFilter"}, 7),
        ("PPO", CORRIDOR, {"env_config": {"corridor_length": 2}}, 100),
        ("PPO", CORRIDOR, {"horizon": 3}, 3),
        ("DQN", "secret_room", {"num_steps_sampled_before_learning_starts": 50}, 50),
    ],
)
def test_old_file_trains(build, run, env, settings, max_length):
    settings = settings | {"num_workers": 0, "min_sample_timesteps_per_iteration": 100}
    if run == "PPO":
        settings |= {"train_batch_size": 128, "num_sgd_iter": 1}
    algorithm = build(
        Plan(parse_experiment({"run": run, "env": env, "config": settings}, {})).variants[0].config
    )
    result = algorithm.train()
    assert result["learners"]
    assert result["env_runners"]["episode_len_max"] <= max_length
    connectors = [type(one).__name__ for one in algorithm.env_runner._env_to_module.connectors]
    assert ("MeanStdFilter" in connectors) == ("observation_filter" in settings)


def test_old_flags_are_accepted(main):
    flags = ["--no-resume", "--log-info", "--checkpoint-score-attr", "min-episode_len_mean"]
    flags += ["--resources-per-trial", '{"cpu": 3}', "-c", "{num_workers: 1}"]
    with pytest.raises(Started) as started:
        main("train", "-r", "TRPO", "-e", "secret_room", *flags)
    plan = started.value.args[0]
    ranking = plan.experiment.checkpoints()
    assert ranking.checkpoint_score_attribute == "env_runners/episode_len_mean"
    assert ranking.checkpoint_score_order == "min"
    assert plan.resources(plan.variants[0].config)["CPU"] == 3


def test_ray_client_address_is_rejected(monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: False)
    monkeypatch.setattr("ray.init", lambda *args, **kwargs: pytest.fail("Ray was started."))
    with pytest.raises(InputError, match=r"Ray Client.*ray job submit"):
        start_ray("ray://127.0.0.1:10001")
