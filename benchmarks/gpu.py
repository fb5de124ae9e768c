"""The learner on a GPU against one core, from the default network to a large one."""

from benchmarks.harness import header, rates, row, start
from rllib_trpe import TRPEConfig, TRPOConfig

ARM = {"env": "reacher", "env_config": {"goal": (0.2, 0)}}
WIDE = {"fcnet_hiddens": [512, 512]}
# The task, the network and the episodes per epoch.
CASES = {
    "secret_room": ({"env": "secret_room", "env_config": {"goal": (3, 3)}}, {}, 64),
    "secret_room, recurrent": (
        {"env": "secret_room", "env_config": {"goal": (3, 3)}},
        {"recurrent": True},
        256,
    ),
    "reacher": (ARM, {}, 64),
    "reacher, layers of 512": (ARM, WIDE, 64),
}


def main() -> None:
    start()
    header("env steps per second", "episodes", "CPU", "GPU")
    for make in TRPEConfig, TRPOConfig:
        for name, (task, network, episodes) in CASES.items():
            config = make().environment(**task).rl_module(model_config=network).debugging(seed=0)
            config.training(episodes_per_epoch=episodes)
            built = {n: config.learners(num_gpus_per_learner=n).build_algo() for n in (0, 1)}
            for algorithm in built.values():
                algorithm.train()
            speeds = rates(built, rounds=3, seconds=0.7).values()
            row(f"{config.algo_class.name}, {name}", episodes, *(f"{s:,.0f}" for s in speeds))


if __name__ == "__main__":
    main()
