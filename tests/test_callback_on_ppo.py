from functools import partial

import numpy as np
import pytest
from pytest import approx
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import FlattenObservations

from rllib_trpe import EntropyObjectiveCallback, with_team_policies
from tests.configs import ppo
from tests.test_objectives import by_counting


class Tracker(RLlibCallback):
    """Works the entropies out for itself, from where the environment says the agents are."""

    def __init__(self, counted=50):
        self.paths, self.counted = {}, counted

    def on_episode_step(self, *, episode, env, env_index, **kwargs):
        cells = env.envs[env_index].unwrapped.batched._rooms.seen()[:, 0, :2]
        self.paths.setdefault(episode.id_, [[22, 11]]).append(cells @ [10, 1])

    def on_episode_end(self, *, episode, metrics_logger, **kwargs):
        paths = np.transpose(self.paths.pop(episode.id_))[:, : self.counted]
        for name in ("mixture", "joint", "disjoint"):
            metrics_logger.log_value(("tracked", name), by_counting(name, paths), reduce="sum")
        metrics_logger.log_value(
            ("tracked", "agent_1"), by_counting("disjoint", paths[1:]), reduce="sum"
        )


def with_rllibs_own_network(config):
    config.multi_agent(
        policies={"agent_0", "agent_1"}, policy_mapping_fn=lambda agent, *_, **__: agent
    )
    return config.env_runners(
        env_to_module_connector=lambda *_: FlattenObservations(multi_agent=True)
    )


def assert_agrees(result):
    runners = result["env_runners"]
    assert runners["num_episodes"] > 0
    for name, total in runners["tracked"].items():
        assert result["entropy"][name] == approx(total / runners["num_episodes"])


@pytest.mark.parametrize(
    ("complete", "runners"),
    [(with_team_policies, 0), (with_rllibs_own_network, 0), (with_team_policies, 2)],
)
def test_it_reports_whole_episodes_though_ppo_samples_fragments(build, complete, runners):
    config = ppo(train_batch_size_per_learner=280).callbacks([EntropyObjectiveCallback, Tracker])
    algorithm = build(
        complete(config.env_runners(num_env_runners=runners, num_envs_per_env_runner=2))
    )
    for _ in range(3):
        assert_agrees(algorithm.train())


def test_it_takes_its_own_settings(build):
    callbacks = [partial(EntropyObjectiveCallback, horizon=7), partial(Tracker, counted=7)]
    assert_agrees(build(with_team_policies(ppo().callbacks(callbacks))).train())
    door_only = partial(EntropyObjectiveCallback, state_features=[2])
    assert build(with_team_policies(ppo().callbacks(door_only))).train()["entropy"][
        "mixture"
    ] < np.log(2)


def test_an_iteration_in_which_no_episode_ends_reports_nan(build):
    config = ppo(train_batch_size_per_learner=40, minibatch_size=20).callbacks(
        EntropyObjectiveCallback
    )
    algorithm = build(with_team_policies(config))
    assert [np.isnan(algorithm.train()["entropy"]["mixture"]) for _ in range(6)] == [
        1,
        0,
        0,
        0,
        0,
        1,
    ]
