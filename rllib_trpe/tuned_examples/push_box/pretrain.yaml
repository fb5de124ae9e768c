# Seek states that training has seen least, with no reward. All three hard tasks use these settings.
push_box_pretrain:
  run: TRPE
  env: push_box
  stop:
    num_env_steps_sampled_lifetime: 48_000
  config:
    objective: coverage
    episodes_per_epoch: 4
    gamma: 0.96
    lr: 4e-3
    max_kl: 0.05
    inner_steps: 5
    min_randomness: 0.6
    min_sample_timesteps_per_iteration: 6000
    model_config: {encoding: ordered}
