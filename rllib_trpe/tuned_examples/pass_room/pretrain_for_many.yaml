# One team for many later goals. It forgets old visits and slows down, so it keeps going everywhere.
pass_room_pretrain_for_many:
  run: TRPE
  env: pass_room
  stop:
    num_env_steps_sampled_lifetime: 3_000_000
  config:
    objective: coverage
    half_life: 30_000
    episodes_per_epoch: 48
    gamma: 0.99
    lambda: 0.97
    lr: [[0, 3e-3], [400_000, 2e-3], [1_000_000, 6e-4], [3_000_000, 1e-4]]
    inner_steps: 5
    min_randomness: 0.55
    model_config: {encoding: ordered}
