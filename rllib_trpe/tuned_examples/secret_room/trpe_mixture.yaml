# Pre-train the team to cover both rooms between them. Start here.
secret_room_trpe_mixture:
  run: TRPE
  env: secret_room
  stop:
    num_env_steps_sampled_lifetime: 2_000_000
  config:
    objective: mixture
