"""Running the studies that some figures need, and writing those figures."""

from collections.abc import Sequence
from pathlib import Path

from rllib_trpe.experiments.replication import figures
from rllib_trpe.experiments.replication.claims import claims_table
from rllib_trpe.experiments.replication.study import Study


def replicate(
    names: Sequence[str], tasks: Sequence[str], recipe: str, scale: float, out: Path
) -> None:
    """Ray must be running."""
    folder = out.expanduser().absolute() / recipe
    studies = [Study(task, recipe, scale, folder) for task in tasks]
    for study in studies:
        study.run(fine_tune="fine_tuning" in names)
    table = "\n".join(claims_table(studies))
    (folder / "claims.md").write_text(f"{table}\n", encoding="utf-8")
    print("", table, "", f"Claims:     {folder / 'claims.md'}", sep="\n")
    for name in names:
        for stem, figure in getattr(figures, name)(studies).items():
            figure.savefig(file := folder / f"{stem}.png", dpi=90)
            print(f"Figure:     {file}")
