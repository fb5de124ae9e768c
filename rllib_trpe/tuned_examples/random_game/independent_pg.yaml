# Two independent learners on a random game with ten states.
random_game_independent_pg:
  run: IndependentPG
  env: random_game
  stop:
    num_env_steps_sampled_lifetime: 30_000_000
  config:
    env_config: {states: 10, actions: 3, stopping: 0.1, seed: 0}
    min_sample_timesteps_per_iteration: 200_000
