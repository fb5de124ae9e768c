# Try many settings, and let ASHA end the weaker trials early.
secret_room_search_asha:
  run: TRPE
  env: secret_room
  num_samples: 24
  metric: entropy/mixture
  scheduler: asha
  scheduler_config: {grace_period: 3, reduction_factor: 3}
  stop:
    training_iteration: 27
  config:
    lr: {loguniform: [1e-4, 3e-2]}
    max_kl: {loguniform: [0.003, 0.1]}
    inner_steps: {randint: [1, 8]}
