"""What `rllib train` adds to a bare script: per step, at the start, over many trials, on disk."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import conclude, header, row
from rllib_trpe.experiments.legacy import STEPS
from rllib_trpe.experiments.logs import read_results

RLLIB = str(Path(sys.executable).with_name("rllib"))
ROUNDS, LENGTH = 3, 2_000_000
OURS = "from rllib_trpe import TRPEConfig; config = TRPEConfig().environment('secret_room')\n"
SCRIPTS = {
    "a bare `algo.train()` loop": f"""{OURS}
algo = config.debugging(seed=0).build_algo()
for _ in range({LENGTH // 20_000}):
    algo.train(), print("steps", flush=True)
""",
    "a script with Tune": f"""{OURS}
import sys; from ray import tune
class Say(tune.Callback):
    def on_trial_result(self, *args, **info): print("steps", flush=True)
stop = {{"training_iteration": 1}}
run = tune.RunConfig(stop=stop, storage_path=sys.argv[1], callbacks=[Say()], verbose=0)
tune.Tuner(config.algo_class, param_space=config, run_config=run).fit()
""",
    "RLlib's first example, PPO on CartPole": """
import rllib_trpe; rllib_trpe.start_ray()
from ray.rllib.algorithms.ppo import PPOConfig
PPOConfig().environment("CartPole-v1").build_algo().train(), print("steps", flush=True)
""",
}


def timed(*command: object) -> tuple[float, float, float]:
    """Seconds until the first report, the last report and the exit."""
    began, words = time.perf_counter(), [*map(str, command)]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        moments = [
            time.perf_counter() - began for line in process.stdout if "steps" in line.split()
        ]
    assert process.returncode == 0, command
    return moments[0], moments[-1], time.perf_counter() - began


def train(storage_path: str, name: str, steps: int, *flags: object) -> tuple[float, float, float]:
    example = [RLLIB, "example", "run", "secret_room/trpe_mixture", "-n", name, "--seed", 0]
    return timed(
        *example, "--storage-path", storage_path, "--stop", json.dumps({STEPS: steps}), *flags
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as storage_path:
        rounds = [
            {"`rllib train`": train(storage_path, f"round{index}", LENGTH)}
            | {
                name: timed(sys.executable, "-c", code, storage_path)
                for name, code in SCRIPTS.items()
            }
            for index in range(ROUNDS)
        ]
        first = {name: statistics.median(one[name][0] for one in rounds) for name in rounds[0]}
        rest = {
            name: statistics.median(one[name][1] - one[name][0] for one in rounds) for name in first
        }
        header("", "seconds to the first iteration", f"seconds for the rest of {LENGTH:,} steps")
        for name in first:
            row(name, f"{first[name]:.1f}", f"{rest[name]:.1f}" if rest[name] else "")

        # Within one run, so that the machine's varying speed cancels.
        header("round", "`rllib train`: time over the time inside its iterations")
        for index, timings in enumerate(rounds):
            results = read_results(Path(storage_path, f"round{index}", "TRPE_00000"))
            first_report_s, last_report_s, _ = timings["`rllib train`"]
            training_s = results[-1]["time_total_s"] - results[0]["time_total_s"]
            row(str(index + 1), f"{(last_report_s - first_report_s) / training_s:.2f}")

        startup = train(storage_path, "empty", 1)[2]
        wall = train(storage_path, "many", 200_000, "--num-samples", 16)[2]
        spent = sum(
            read_results(trial)[-1]["time_total_s"]
            for trial in Path(storage_path).glob("many/TRPE*")
        )
        spread = spent / os.cpu_count()
        header("16 trials of 200,000 steps", "their training over the cores", "one start-up")
        row(*(f"{seconds:.1f} s" for seconds in (wall, spread, startup)))

        train(storage_path, "long", 10_000 * 1000)
        files = Path(storage_path, "long").rglob("*")
        logs = sum(f.stat().st_size for f in files if f.is_file() and "checkpoint_" not in str(f))

    ours, bare, *stock = first
    conclude(
        ("time per step against a bare loop", rest[ours] / rest[bare], "<=", 1.15),
        *((f"start against {name}", first[ours] / first[name], "<=", 1) for name in [bare, *stock]),
        ("16 trials less a start-up, against their training", (wall - startup) / spread, "<=", 1.3),
        ("MB of logs after 10,000 epochs", logs / 1e6, "<=", 20),
    )


if __name__ == "__main__":
    main()
