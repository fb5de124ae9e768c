# Let Optuna search pre-training settings by how well they fine-tune. Needs the extra `optuna`.
secret_room_search_fine_tuning:
  run: TRPE
  env: secret_room
  num_samples: 16
  search_alg: optuna
  metric: fine_tuning_return
  stop:
    training_iteration: 1
  config:
    min_sample_timesteps_per_iteration: 300_000  # All of pre-training, so it is scored once.
    objective: {choice: [mixture, joint, disjoint]}
    min_randomness: {uniform: [0.05, 0.8]}
    fine_tune_on:
      - {goal: [8, 8], goal_radius: 0}
      - {goal: [9, 0], goal_radius: 0}
      - {goal: [6, 9], goal_radius: 0}
      - {goal: [0, 9], goal_radius: 0}
