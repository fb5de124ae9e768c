import os
from unittest import mock

import numpy as np
import pytest

from rllib_trpe.experiments.replication import study
from rllib_trpe.experiments.replication.claims import is_above
from rllib_trpe.experiments.replication.replicate import replicate


@pytest.mark.parametrize(
    ("shift", "expected"),
    # Both variances are 5/3, so t = shift / 0.913. Its one-sided 5% point, at 6 degrees, is 1.943.
    [(1.8, True), (1.7, False), (-3, False)],
)
def test_a_claim_holds_by_welchs_test(shift, expected):
    assert is_above(np.arange(4.0) + shift, np.arange(4.0)) == expected


def test_it_runs_one_figure_and_then_goes_on_to_another(one_by_one, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "_kept", study._kept.options(num_cpus=3))  # One process too.

    def run(figure):
        with mock.patch.dict(os.environ):
            replicate([figure], ["secret_room_50"], "ours", 0.02, tmp_path)
        kept = [*tmp_path.rglob("algorithm_state.pkl"), *tmp_path.rglob("fresh_episodes/*")]
        return (tmp_path / "ours/claims.md").read_text(), {f: f.stat().st_mtime for f in kept}

    claims, files = run("heatmaps")
    assert [file.name for file in tmp_path.glob("ours/*.png")] == ["heatmaps_secret_room_50.png"]
    assert len({file.parent.parent for file in files if file.suffix == ".pkl"}) == 3 * 4
    assert sum(file.suffix == ".json" for file in files) == 4 * 4
    (raises,) = [line for line in claims.splitlines() if "raises the mixture" in line]
    assert raises.endswith("| yes |")
    assert "speeds up learning" not in claims

    claims, later = run("fine_tuning")
    assert later == files
    assert "speeds up learning at T = 50" in claims
    assert (tmp_path / "ours/fine_tuning.png").exists()
