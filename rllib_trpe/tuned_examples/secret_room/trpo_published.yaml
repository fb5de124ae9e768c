# Fine-tune with the paper's TRPO settings, for comparison.
secret_room_trpo_published:
  run: TRPO
  env: secret_room
  pretrained: ~/ray_results/secret_room_trpe_published  # Or pass --pretrained.
  stop:
    num_env_steps_sampled_lifetime: 100_000
  config:
    env_config: {goal: published}
    episodes_per_epoch: 20
    gamma: 0.99
    lambda: 0.98
    max_kl: 1e-3  # As in the authors' experiments. Their text says 1e-4.
    cg_iterations: 10
    cg_damping: 0.1
    critic_steps: 5
