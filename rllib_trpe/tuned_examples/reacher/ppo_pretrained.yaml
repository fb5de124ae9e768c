# The same with stock PPO.
reacher_ppo_pretrained:
  run: PPO
  env: reacher
  pretrained: ~/ray_results/reacher_trpe_mixture  # Or pass --pretrained.
  stop:
    num_env_steps_sampled_lifetime: 100_000
  config:
    env_config: {goal: published}
    num_env_runners: 0
    num_envs_per_env_runner: 16
    train_batch_size_per_learner: 800
    minibatch_size: 400
    num_epochs: 4
    lr: 2e-3
    use_kl_loss: false
    gamma: 0.9
    lambda: 0.95
