# Draw twelve settings at random from ranges.
secret_room_search_ranges:
  run: TRPE
  env: secret_room
  num_samples: 12
  metric: entropy/mixture
  stop:
    num_env_steps_sampled_lifetime: 300_000
  config:
    lr: {loguniform: [3e-4, 1e-2]}
    gamma: {uniform: [0.85, 1.0]}
    episodes_per_epoch: {choice: [10, 20, 40]}
