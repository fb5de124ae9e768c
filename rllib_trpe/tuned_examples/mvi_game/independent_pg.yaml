# Two independent learners on the ratio game that lacks the MVI property.
mvi_game_independent_pg:
  run: IndependentPG
  env: mvi_game
  stop:
    num_env_steps_sampled_lifetime: 1_000_000
