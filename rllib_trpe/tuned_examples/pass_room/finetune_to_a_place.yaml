# Take both agents to a place behind the door. The team already goes there at times, so TRPO will do.
pass_room_finetune_to_a_place:
  run: TRPO
  env: pass_room
  pretrained: ~/ray_results/pass_room_pretrain_for_many  # Or pass --pretrained.
  stop:
    num_env_steps_sampled_lifetime: 50_000
  config:
    env_config: {goal: [24, 20]}
    episodes_per_epoch: 6
    max_kl: 0.04
    lambda: 0.96
    min_sample_timesteps_per_iteration: 2000
    critic_steps: 5
