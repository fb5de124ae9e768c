# Fine-tune the pre-trained arm with TRPO, to hold its fingertip on a goal at full reach.
reacher_trpo_pretrained:
  run: TRPO
  env: reacher
  pretrained: ~/ray_results/reacher_trpe_mixture  # Or pass --pretrained.
  stop:
    num_env_steps_sampled_lifetime: 100_000
  config:
    env_config: {goal: published}
    critic_steps: 5
