# Two independent learners on matching pennies, which starts at its equilibrium and should stay near it.
matching_pennies_independent_pg:
  run: IndependentPG
  env: matching_pennies
  stop:
    num_env_steps_sampled_lifetime: 500_000
