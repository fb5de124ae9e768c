# Population-based training: weaker trials copy stronger ones, and change their settings.
secret_room_search_pbt:
  run: TRPE
  env: secret_room
  num_samples: 4
  metric: entropy/mixture
  scheduler: pbt
  scheduler_config:
    perturbation_interval: 8
    hyperparam_mutations: &mutations
      lr: {loguniform: [1e-4, 2e-2]}
      gamma: {uniform: [0.85, 1.0]}
  stop:
    training_iteration: 40
  config:
    <<: *mutations
