# Pre-train the two joints of MuJoCo's arm to sweep all their angles.
reacher_trpe_mixture:
  run: TRPE
  env: reacher
  stop:
    num_env_steps_sampled_lifetime: 100_000
  config:
    objective: mixture
    sees_time: true  # An angle alone does not tell a joint whether it has started moving.
    episodes_per_epoch: 25
    inner_steps: 15
    max_kl: 0.05
    lr: [[0, 6e-3], [100_000, 2e-4]]
