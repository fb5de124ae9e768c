# Compare the three objectives over four seeds. Then run `rllib report` on the folder.
secret_room_search_grid:
  run: TRPE
  env: secret_room
  stop:
    num_env_steps_sampled_lifetime: 500_000
  config:
    objective: {grid_search: [mixture, joint, disjoint]}
    seed: {grid_search: [0, 1, 2, 3]}
