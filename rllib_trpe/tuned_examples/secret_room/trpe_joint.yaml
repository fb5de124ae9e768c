# Pre-train on the entropy of the pair of positions.
secret_room_trpe_joint:
  run: TRPE
  env: secret_room
  stop:
    num_env_steps_sampled_lifetime: 2_000_000
  config:
    objective: joint
