interrupted:
  run: TRPE
  env: secret_room
  stop: {training_iteration: 100000}
  checkpoint_config: {checkpoint_frequency: 10, num_to_keep: 2}
  config:
    seed: 0
    episodes_per_epoch: 4
    min_sample_timesteps_per_iteration: 0
    model_config: {fcnet_hiddens: [8]}
