"""`rllib replicate`: the paper's experiments, their figures and its claims."""

FIGURES = ("entropy", "heatmaps", "policy_entropy", "fine_tuning", "zero_shot")
TASKS = tuple(
    f"{env}_{horizon}" for env in ("secret_room", "reacher") for horizon in (50, 100, 150)
)
