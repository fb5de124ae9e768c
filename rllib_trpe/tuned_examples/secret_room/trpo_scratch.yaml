# The same task with TRPO and no pre-training, for comparison.
secret_room_trpo_scratch:
  run: TRPO
  env: secret_room
  stop:
    num_env_steps_sampled_lifetime: 100_000
  config:
    env_config: {goal: published}
    max_kl: 0.02  # Longer steps can lose a policy that is nearly deterministic.
    critic_steps: 5
