# Two independent learners on the ratio game with a mixed equilibrium.
spiral_game_independent_pg:
  run: IndependentPG
  env: spiral_game
  stop:
    num_env_steps_sampled_lifetime: 1_000_000
