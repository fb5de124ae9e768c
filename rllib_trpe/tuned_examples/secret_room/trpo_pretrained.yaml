# Fine-tune pre-trained policies with TRPO, to reach a goal behind the door.
secret_room_trpo_pretrained:
  run: TRPO
  env: secret_room
  pretrained: ~/ray_results/secret_room_trpe_mixture  # Or pass --pretrained.
  stop:
    num_env_steps_sampled_lifetime: 100_000
  config:
    env_config: {goal: published}
    max_kl: 0.02  # Longer steps can lose a policy that is nearly deterministic.
    critic_steps: 5
