from functools import partial

import numpy as np
import pytest
import ray
import torch
from pytest import approx
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from rllib_trpe import EntropyObjectiveCallback, InputError, TRPEConfig
from rllib_trpe.sampling.streams import Purpose, stream
from tests.configs import same, trpe
from tests.games import Corridor
from tests.test_objectives import by_counting


def after(algorithm, epochs):
    return [algorithm.train() for _ in range(epochs)][-1]


def keeping_batches(config):
    batches = []
    Keeper.batches = batches
    return config.callbacks(Keeper), batches


class Keeper(RLlibCallback):
    batches = None

    def on_sample_end(self, *, samples, **kwargs):
        Keeper.batches.extend(samples)


def test_the_untrained_team_has_the_entropies_of_uniform_policies(build):
    result = build(trpe(episodes_per_epoch=4000)).train()
    # Measured with another implementation of the environment.
    for name, known in {"mixture": 3.09, "joint": 3.71, "disjoint": 2.69}.items():
        assert result["entropy"][name] == approx(known, abs=0.025)
    assert result["policy_entropy"] == approx(np.log(4), abs=1e-3)


@pytest.mark.parametrize(
    ("objective", "reached"), [("mixture", 4.0), ("joint", 3.87), ("disjoint", 3.5)]
)
def test_each_objective_is_learned(build, objective, reached):
    assert after(build(trpe(objective=objective)), 200)["entropy"][objective] > reached


def test_the_published_estimator_learns_too(build):
    config = trpe(credit="episode", lr=1e-3, max_kl=0.047, min_randomness=None)
    assert after(build(config), 500)["entropy"]["mixture"] > 3.7


def test_the_floor_holds_policy_entropy_up(build):
    held = after(build(trpe(min_randomness=0.65)), 300)["policy_entropy"]
    assert held == approx(0.65 * np.log(4), abs=0.1)
    assert after(build(trpe(min_randomness=None)), 300)["policy_entropy"] < 0.3


def test_a_result_is_the_plain_mean_of_its_own_iterations_episodes(build):
    config, batches = keeping_batches(trpe(episodes_per_epoch=4, lr=0.02))
    algorithm = build(config.reporting(min_sample_timesteps_per_iteration=500))
    after(algorithm, 3)
    batches.clear()
    result = algorithm.train()

    seen = np.concatenate([batch.observations for batch in batches], axis=1)[:, :, :50]
    cells = (10 * seen[..., 0] + seen[..., 1]).swapaxes(0, 1)
    expected = {
        name: np.mean([by_counting(name, one) for one in cells])
        for name in ("mixture", "joint", "disjoint")
    }
    expected |= {
        f"agent_{i}": np.mean([by_counting("disjoint", one[[i]]) for one in cells]) for i in (0, 1)
    }
    assert result["entropy"] == approx(expected)
    assert (len(cells), result["num_env_steps_sampled_lifetime"]) == (12, 4 * 12 * 50)
    assert result["env_runners"]["num_env_steps_sampled_lifetime"] == 4 * 12 * 50


def test_each_agent_stays_in_a_trust_region_of_its_own(build):
    config, batches = keeping_batches(trpe(lr=0.01, inner_steps=30, max_backtracks=10, max_kl=0.05))
    config.rl_module(algorithm_config_overrides_per_module={"agent_1": {"max_kl": 0.001}})
    algorithm = build(config)
    old = build(trpe())
    old.set_weights(algorithm.get_weights())
    algorithm.train()

    for index, (agent, limit) in enumerate([("agent_0", 0.05), ("agent_1", 0.001)]):
        seen = {"obs": torch.tensor(batches[0].observations[index][:, :-1].reshape(-1, 3))}
        new_policy, old_policy = (
            torch.distributions.Categorical(
                logits=one.get_module(agent).forward_inference(seen)["action_dist_inputs"]
            )
            for one in (algorithm, old)
        )
        assert (
            limit / 10
            < torch.distributions.kl_divergence(new_policy, old_policy).mean()
            <= limit * 1.001
        )


def test_an_epoch_whose_steps_all_leave_the_region_changes_nothing(build):
    algorithm = build(trpe(lr=[[0, 1e-3], [1, 1e4]], max_backtracks=1))
    algorithm.train()
    before = algorithm.learner_group.get_state()["learner"]
    assert algorithm.train()["learners"]["agent_0"]["undone_steps"] == 2
    now = algorithm.learner_group.get_state()["learner"]
    assert same(now["rl_module"], before["rl_module"])
    for name, optimizer in before["optimizer"].items():
        assert same(now["optimizer"][name]["state"]["state"], optimizer["state"]["state"])


def test_rewards_play_no_part(build):
    plain, paid = build(trpe()), build(trpe(env_config={"goal": (2, 2)}))
    after(plain, 3)
    assert after(paid, 3)["env_runners"]["episode_return_mean"] > 0
    assert same(plain.get_weights(), paid.get_weights())


@pytest.mark.parametrize("agents", [1, 5])
def test_any_number_of_agents_get_a_policy_each(build, agents):
    algorithm = build(trpe(env_config={"starts": [(2, 2)] * agents}))
    first = algorithm.train()["entropy"]["mixture"]
    assert after(algorithm, 100)["entropy"]["mixture"] > first + 0.4
    assert list(algorithm.get_weights()) == [f"agent_{index}" for index in range(agents)]


@pytest.mark.parametrize("credit", ["step", "episode"])
@pytest.mark.parametrize(
    "mapping", [{"policies": {"team"}}, {"policy_mapping_fn": lambda *_: "team"}]
)
def test_agents_can_share_a_policy(build, mapping, credit):
    algorithm = build(trpe(credit=credit).multi_agent(**mapping))
    assert after(algorithm, 200)["entropy"]["mixture"] > 3.5
    assert list(algorithm.get_weights()) == ["team"]


def test_a_policy_left_out_of_policies_to_train_stays_as_it_is(build):
    algorithm = build(trpe().multi_agent(policies_to_train=["agent_1"]))
    before = algorithm.get_weights()
    algorithm.train()
    assert [same(before[agent], own) for agent, own in algorithm.get_weights().items()] == [
        True,
        False,
    ]


def test_the_horizon_and_the_state_features_can_be_set(build):
    result = build(trpe(horizon=120, state_features=[2], episodes_per_epoch=100)).train()
    assert result["env_runners"]["episode_len_mean"] == 120
    assert 0 < result["entropy"]["mixture"] < np.log(2)  # Only the door is counted.


def test_different_seeds_runners_epochs_and_purposes_share_no_stream():
    keys = np.ndindex(4, len(Purpose), 4, 4)
    draws = np.array([stream(*key).integers(2**63, size=100) for key in keys])
    assert len(np.unique(draws)) == draws.size


def test_different_seeds_start_from_different_weights_and_so_do_agents(build):
    weights = [build(trpe(seed)).get_weights() for seed in (0, 1, None, None)]
    firsts = [own["policy.body.layers.0.weight"][0, 0] for team in weights for own in team.values()]
    assert len(set(firsts)) == 8


def test_remote_runners_use_fresh_weights_and_a_dead_ones_share_is_the_same(build):
    config = trpe(episodes_per_epoch=7, lr=0.01).env_runners(num_env_runners=2)
    config.fault_tolerance(restart_failed_env_runners=False, ignore_env_runner_failures=True)
    whole, broken = build(config), build(config)
    for actor in broken.env_runner_group._worker_manager.actors().values():
        ray.kill(actor)
    results = [after(algorithm, 5) for algorithm in (whole, broken)]

    assert [result["fault_tolerance"]["num_healthy_workers"] for result in results] == [2, 0]
    assert [result["env_runners"]["num_episodes_lifetime"] for result in results] == [35, 35]
    assert results[0]["entropy"] == approx(results[1]["entropy"])
    assert same(whole.get_weights(), broken.get_weights())


def test_a_runner_with_its_own_copy_of_the_weights_samples_the_same(build):
    """As it has when the learner is on a GPU."""
    shared, apart = build(trpe()), build(trpe())
    apart.env_runner.make_module()
    apart.set_state(shared.get_state())
    assert after(apart, 3)["entropy"] == after(shared, 3)["entropy"]
    assert same(apart.get_weights(), shared.get_weights())


def test_the_fine_tuning_probe_tells_good_teams_from_bad_and_changes_nothing(build, pretrained):
    tasks = [{"goal": (8, 8), "goal_radius": 0}]
    plain, probed = build(trpe()), build(trpe(fine_tune_on=tasks))
    untrained = after(probed, 2)["fine_tuning_return"]
    after(plain, 2)
    assert same(plain.get_weights(), probed.get_weights())
    probed.restore_from_path(pretrained)
    assert probed.train()["fine_tuning_return"] > 300 > untrained


def test_an_error_on_a_remote_runner_reaches_the_caller(build):
    tune.register_env("remote_fault", lambda config: Corridor(fail_at=2 * config.worker_index))
    with pytest.raises(InputError, match=r"step 2: .*the corridor caved in"):
        build(trpe(env="remote_fault", horizon=5).env_runners(num_env_runners=1)).train()


@pytest.mark.parametrize("runners", [0, 1])
def test_evaluation_scores_the_current_weights_and_leaves_training_alone(build, runners):
    config = trpe().reporting(min_sample_timesteps_per_iteration=80_000)
    plain = build(config)
    config.evaluation(
        evaluation_interval=1, evaluation_duration=50, evaluation_num_env_runners=runners
    )
    algorithm = build(config)
    result = algorithm.train()
    assert result["evaluation"]["env_runners"]["num_episodes"] == 50
    assert result["evaluation"]["entropy"]["mixture"] > 3.9 > result["entropy"]["mixture"]
    assert algorithm.evaluate()["entropy"]["mixture"] > 3.9
    assert algorithm.train()["entropy"] == after(plain, 2)["entropy"]


def test_a_users_callbacks_run_beside_ours(build):
    class Counter(RLlibCallback):
        def on_episode_end(self, *, episode, metrics_logger, **kwargs):
            metrics_logger.log_value("paid", episode.get_return(), reduce="mean")
            metrics_logger.log_value("length", len(episode), reduce="mean")

        def on_train_result(self, *, result, **kwargs):
            result["doubled"] = 2 * result["entropy"]["mixture"]

    result = build(trpe(env_config={"goal": (2, 2)}).callbacks([Counter])).train()
    assert result["doubled"] == 2 * result["entropy"]["mixture"]
    assert result["env_runners"]["paid"] == approx(result["env_runners"]["episode_return_mean"])
    assert result["env_runners"]["length"] == 50
    twice = build(trpe().callbacks(EntropyObjectiveCallback)).train()
    assert twice["entropy"] == result["entropy"]


@pytest.mark.parametrize("wrap", [lambda env: env, ParallelPettingZooEnv], ids=["bare", "wrapped"])
def test_a_registered_pettingzoo_environment_with_episodes_that_end_early(build, wrap):
    tune.register_env("corridor", lambda config: wrap(Corridor()))
    config, batches = keeping_batches(trpe(env="corridor", horizon=12, episodes_per_epoch=30))
    result = build(config).train()
    (batch,) = batches
    paths = np.array(batch.observations).swapaxes(0, 1)
    arrivals = [[*np.flatnonzero((path == 4).any(axis=0)), 12][0] for path in paths]
    assert batch.lengths.tolist() == arrivals
    assert min(arrivals) < 12
    expected = np.mean(
        [by_counting("mixture", p[:, :n]) for p, n in zip(paths, arrivals, strict=True)]
    )
    assert result["entropy"]["mixture"] == approx(expected)


def test_an_observation_outside_its_space_stops_the_run(build):
    config = trpe(env="tests.games:Corridor", env_config={"bad_cell": -1}, horizon=5)
    with pytest.raises(
        InputError, match=r"step 1: left observed -1 as component 0, which is not one of 0 to 4"
    ):
        build(config).train()


def test_tune_finds_it_by_name_and_stops_on_an_entropy(ray_instance, tmp_path):
    space = trpe().training(objective=tune.grid_search(["mixture", "disjoint"]))
    space.reporting(min_sample_timesteps_per_iteration=8000)
    run = tune.RunConfig(stop={"entropy/disjoint": 3.0}, storage_path=str(tmp_path), verbose=0)
    results = tune.Tuner("TRPE", param_space=space, run_config=run).fit()
    assert [result.metrics["entropy"]["disjoint"] >= 3 for result in results] == [True, True]


class OldStackCallback(RLlibCallback):
    def on_postprocess_trajectory(self, **kwargs):
        pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: trpe(objectiv="joint"), "unknown setting 'objectiv'. Did you mean 'objective'"),
        (lambda: trpe(objective="mixtrue"), "unknown objective 'mixtrue'. Did you mean 'mixture'"),
        (lambda: trpe(episodes_per_epoch=1), "'episodes_per_epoch' cannot be 1"),
        (lambda: trpe(episodes_per_epoch=True), "'episodes_per_epoch' cannot be True"),
        (lambda: trpe(episodes_per_epoch=1e9), "needs about 32,000.0 GB"),
        (lambda: trpe(max_kl=float("nan")), "'max_kl' cannot be nan"),
        (lambda: trpe(seed=-1), "'seed' cannot be -1"),
        (lambda: trpe(state_features=[3]), "index 3, but agent_0 observes 3 components"),
        (lambda: trpe(state_features={"agent_9": [0]}), "unknown agent 'agent_9'"),
        (
            lambda: trpe(horizon=9, env_config={"horizon": 8}),
            "'horizon' is 9, but 8 under env_config",
        ),
        (lambda: trpe(train_batch_size=4000), "does not use 'train_batch_size'"),
        (lambda: trpe(env="tests.games:Nothing"), "cannot import 'tests.games:Nothing'"),
        (lambda: TRPEConfig(), "'env' must be the name or the class of an environment"),
        (lambda: trpe().learners(num_learners=2), "does not use 'num_learners'"),
        (
            lambda: trpe().env_runners(num_env_runners=9),
            "needs 9 of the resource CPU, and Ray has 4",
        ),
        (lambda: trpe().callbacks(OldStackCallback), "on_postprocess_trajectory"),
        (lambda: trpe().callbacks(partial(EntropyObjectiveCallback, horizon=3)), "has its own"),
        (lambda: trpe().rl_module(model_config={"use_lstm": True}), "'use_lstm'.*'recurrent'"),
        (lambda: trpe().multi_agent(policies={"a", "b"}), "agent_0: unknown policy 'agent_0'"),
        (
            lambda: trpe().multi_agent(policy_mapping_fn=lambda a, e: e.id_),
            "without looking at the episode",
        ),
        (lambda: trpe().update_from_dict({"max_lk": 1}), "Did you mean 'max_kl'"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused(build, make, message):
    with pytest.raises(InputError, match=message):
        build(make())
