# Pre-train each agent on the entropy of its own positions.
secret_room_trpe_disjoint:
  run: TRPE
  env: secret_room
  stop:
    num_env_steps_sampled_lifetime: 2_000_000
  config:
    objective: disjoint
    # Smaller steps at the end reach the same entropy with more randomness left, and drop no cell.
    lr: [[0, 3e-3], [600_000, 3e-3], [2_000_000, 3e-4]]
    min_randomness: [[0, 0.54], [600_000, 0.38], [1_800_000, 0.31]]
