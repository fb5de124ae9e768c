# Learn the published task from pre-trained policies, with coverage as a bonus that fades.
pass_room_finetune:
  run: TRPE
  env: pass_room
  pretrained: ~/ray_results/pass_room_pretrain  # Or pass --pretrained.
  stop:
    num_env_steps_sampled_lifetime: 150_000
  config:
    env_config: {goal: published}
    objective: coverage
    follow_rewards: true
    episodes_per_epoch: 4
    gamma: 0.99
    lambda: 0.95
    lr: 3e-3
    max_kl: 0.05
    inner_steps: 5
    min_randomness: 0.4
    min_sample_timesteps_per_iteration: 6000
