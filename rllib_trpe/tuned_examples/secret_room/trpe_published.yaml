# Pre-train with the paper's estimator and settings, for comparison.
secret_room_trpe_published:
  run: TRPE
  env: secret_room
  stop:
    num_env_steps_sampled_lifetime: 5_000_000  # 10,000 epochs
  config:
    objective: mixture
    credit: episode
    episodes_per_epoch: 10
    lr: 1e-5
    momentum: 0.9
    inner_steps: 20
    max_kl: 0.047  # The paper's δ = 6, as a mean over the batch's steps.
    max_backtracks: 10
    min_randomness: null
    model_config:
      fcnet_hiddens: [64, 64]
      fcnet_activation: relu
      encoding: raw
