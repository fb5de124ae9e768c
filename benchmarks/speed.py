"""Env steps per second of `algo.train()` against stock PPO's, on one core."""

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import FlattenObservations

from benchmarks.harness import conclude, header, pin_to_one_core, rates, row, start
from rllib_trpe import TRPEConfig, TRPOConfig, with_team_policies

EPISODES = 64
# Within reach from the start: without rewards TRPO would skip its update.
TASK = {"env": "secret_room", "env_config": {"goal": (3, 3)}}


def ppo(**task) -> PPOConfig:
    config = PPOConfig().environment(**task or TASK)
    config.env_runners(num_env_runners=0, num_envs_per_env_runner=32)
    return config.training(
        train_batch_size_per_learner=50 * EPISODES, num_epochs=4, minibatch_size=800
    )


def ppo_with_rllibs_module(agents=("agent_0", "agent_1"), **task) -> PPOConfig:
    config = ppo(**task).env_runners(
        env_to_module_connector=lambda *_: FlattenObservations(multi_agent=True)
    )
    config.multi_agent(policies=set(agents), policy_mapping_fn=lambda agent, *_, **__: agent)
    return config.rl_module(model_config={"fcnet_hiddens": [64, 64], "fcnet_activation": "relu"})


def ours(config, episodes: int = EPISODES, **env_config):
    return (
        config.environment(**TASK)
        .environment(env_config=env_config)
        .training(episodes_per_epoch=episodes)
    )


def main() -> None:
    start()
    pin_to_one_core()
    configs = {
        "PPO, RLlib's module": ppo_with_rllibs_module(),
        "PPO, our module": with_team_policies(ppo()),
        "TRPE": ours(TRPEConfig()),
        "TRPO": ours(TRPOConfig()),
        "TRPE, a report each epoch": ours(TRPEConfig()).reporting(
            min_sample_timesteps_per_iteration=0
        ),
        "TRPE, 20 episodes (its default)": ours(TRPEConfig(), 20),
        "TRPO, 8 episodes (its default)": ours(TRPOConfig(), 8),
        "TRPE, 640 episodes": ours(TRPEConfig(), 640),
        "TRPE, horizon 500": ours(TRPEConfig(), horizon=500),
        "TRPE, 20 agents": ours(TRPEConfig(), num_agents=20),
    }
    speeds = rates(
        {name: config.debugging(seed=0).build_algo() for name, config in configs.items()}
    )
    baseline = max(value for name, value in speeds.items() if name.startswith("PPO"))
    header("", "env steps per second", "against the faster PPO")
    for name, value in speeds.items():
        row(name, f"{value:,.0f}", f"{value / baseline:.1f}")
    conclude(
        ("TRPE against PPO", speeds["TRPE"] / baseline, ">=", 40),
        ("TRPO against PPO", speeds["TRPO"] / baseline, ">=", 20),
    )


if __name__ == "__main__":
    main()
