# Two independent learners on Littman's grid soccer.
soccer_independent_pg:
  run: IndependentPG
  env: soccer
  stop:
    num_env_steps_sampled_lifetime: 20_000_000
  config:
    min_sample_timesteps_per_iteration: 500_000  # Judging its 760 states takes a while.
