"""The `rllib` command. Ray is imported only once there is work for it."""

import argparse
import os
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from rllib_trpe.errors import InputError, format_os_error, make_unknown_name_error, prefix_errors
from rllib_trpe.experiments.examples import examples, find_example, summary
from rllib_trpe.experiments.replication import FIGURES, TASKS
from rllib_trpe.experiments.signals import install_stop_handler, restore_stop_handlers
from rllib_trpe.names import free_name

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
_GONE = {
    "--trace": "it traced TensorFlow, which RLlib no longer supports",
    "--local-mode": "Ray no longer has a local mode",
    "--eager": "it ran TensorFlow eagerly, which RLlib no longer supports",
    "--torch": "torch is the only framework now",
    "--upload-dir": "give the URI as --storage-path",
    "--ray-num-nodes": "start the nodes yourself, and give --ray-address",
    "--save-info": "--out holds scores, not episodes",
    "--use-shelve": "--out holds scores, not episodes",
    "--track-progress": "--out holds scores, not episodes",
    **dict.fromkeys(
        ["--wandb-key", "--wandb-project", "--wandb-run-name"],
        "results go to TensorBoard's files, which `wandb sync` uploads",
    ),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    argv, arguments = list(sys.argv[1:] if argv is None else argv), argparse.Namespace()
    try:
        arguments = _parser().parse_args(argv)
        with restore_stop_handlers():
            install_stop_handler(signal.default_int_handler)
            return arguments.command(arguments) or 0
    except InputError as error:
        print(" ".join(str(error).split("\n")), file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        print(f"{error.filename or 'rllib'}: {format_os_error(error)}.", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        if "resume" in arguments:
            command = shlex.join(argv + ["--resume"] * (not arguments.resume))
            print(f"Resume:     rllib {command}", file=sys.stderr)
        return INTERRUPTED


class _Parser(argparse.ArgumentParser):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        for flag, reason in _GONE.items():
            if flag in message.split():
                message = f"{flag} is gone: {reason}"
        raise InputError(f"{self.prog}: {message}.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="rllib", description="Pre-train and fine-tune teams of agents with RLlib."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(
        group: Any, name: str, command: Callable[..., Any] | None, help: str, **kwargs: Any
    ) -> Any:
        subparser = group.add_parser(name, help=help, description=help, **kwargs)
        subparser.set_defaults(command=command)
        return subparser

    usage = "rllib train file PATH [flags]\n       rllib train --algo NAME --env ENV [flags]"
    train = add(
        commands, "train", _train, "Run the experiments of a YAML or Python file.", usage=usage
    )
    train.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    train.add_argument("-f", "--config-file", metavar="PATH", help="the same as: file PATH")
    train.add_argument("--algo", "--run", "-a", "-r", metavar="NAME", help="the algorithm")
    train.add_argument("--type", "-t", choices=["yaml", "python"], help=argparse.SUPPRESS)
    _add_training_flags(train)

    evaluate = add(commands, "evaluate", _evaluate, "Score a checkpoint's policies on a task.")
    flag = evaluate.add_argument
    flag("checkpoint", nargs="?", help="a checkpoint, or a run's directory")
    flag("--episodes", type=int, metavar="N", help="default: 1000")
    flag(
        "--steps",
        type=int,
        metavar="N",
        help="stop after the episode that reaches so many; 0: no limit",
    )
    flag("--env", "-e", help="default: the checkpoint's, if that is a built-in")
    flag(
        "--config", "-c", metavar="JSON", help='the task, such as {"env_config": {"goal": [8, 8]}}'
    )
    flag(
        "--algo",
        "--run",
        "-a",
        "-r",
        metavar="NAME",
        help="for RLlib's own networks; runs their code",
    )
    flag("--out", type=Path, metavar="FILE", help="also write the scores as JSON")
    flag(
        "--render",
        nargs="?",
        type=Path,
        const=True,
        default=False,
        metavar="GIF",
        help="record an episode",
    )
    flag("--no-render", dest="render", action="store_false", help=argparse.SUPPRESS)

    report = add(commands, "report", _report, "Write a page of curves and heatmaps for runs.")
    report.add_argument("runs", nargs="+", metavar="RUN", help="a run's directory, or a trial's")
    report.add_argument("--out", "-o", type=Path, metavar="DIRECTORY", help="default: ./report")

    replicate = add(commands, "replicate", _replicate, "Run the paper's experiments, or go on.")
    flag = replicate.add_argument
    flag("figures", nargs="*", metavar="FIGURE", help=f"default: all of {', '.join(FIGURES)}")
    flag("--recipe", choices=["ours", "published"], default="ours")
    flag(
        "--tasks",
        nargs="+",
        choices=TASKS,
        default=TASKS,
        metavar="ENV_HORIZON",
        help=f"default: all of {', '.join(TASKS)}",
    )
    flag("--scale", type=float, default=1.0, metavar="SHARE", help="of each run's length")
    flag(
        "--out",
        "-o",
        type=Path,
        default="replication",
        metavar="DIRECTORY",
        help="default: ./replication",
    )

    example = add(commands, "example", None, "List, show or run the tuned examples.")
    actions = example.add_subparsers(required=True, metavar="ACTION")
    add(actions, "list", _list_examples, "List the examples.")
    add(actions, "get", _get_example, "Print an example's file.").add_argument("name")
    run = add(actions, "run", _run_example, "Run an example.")
    run.add_argument("name")
    _add_training_flags(run)
    return parser


def _add_training_flags(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group("flags that override the file").add_argument
    flag("--env", "-e", help="the environment")
    flag("--experiment-name", "-n", metavar="NAME", help="the run's directory")
    flag("--stop", "-s", metavar="JSON", help="limits, in place of the file's")
    flag("--config", "-c", metavar="JSON", help="settings, laid over the file's")
    flag("--pretrained", metavar="PATH", help="start from this checkpoint, or this run's latest")
    flag("--restore", metavar="PATH", help="go on from this checkpoint, in a new run")
    flag(
        "--resume",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="go on with the latest run that has these settings",
    )
    flag("--scheduler", metavar="NAME", help="such as asha or pbt")
    flag("--scheduler-config", metavar="JSON", help="its arguments, with the metric and the mode")
    flag("--seed", type=int, metavar="N")
    flag("--framework", metavar="torch", help="RLlib supports no other")
    flag("--num-samples", type=int, metavar="N", help="trials for each combination of settings")
    flag("--storage-path", "--local-dir", metavar="PATH_OR_URI", help="default: ~/ray_results")
    flag("--checkpoint-freq", type=int, metavar="N", help="iterations between checkpoints")
    flag("--checkpoint-at-end", action=argparse.BooleanOptionalAction, help="default: on")
    flag("--keep-checkpoints-num", type=int, metavar="N", help="keep only so many")
    flag("--checkpoint-score-attr", metavar="KEY", help="the result that ranks checkpoints")
    flag("--resources-per-trial", metavar="JSON", help='in all, such as {"cpu": 4, "gpu": 1}')
    flag(
        "-v",
        "--log-info",
        dest="v",
        action="count",
        default=0,
        help="show Ray's own output; -vv for more",
    )
    flag("--log-debug", dest="v", action="store_const", const=2, help="the same as -vv")

    flag = parser.add_argument_group("Ray").add_argument
    flag(
        "--ray-address",
        metavar="ADDRESS",
        help="join this cluster; default: $RAY_ADDRESS, or else a private Ray",
    )
    flag(
        "--ray-ui",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="serve Ray's dashboard (needs ray[default])",
    )
    flag("--ray-num-cpus", type=count, metavar="N")
    flag("--ray-num-gpus", type=count, metavar="N")
    flag("--ray-object-store-memory", type=count, metavar="BYTES")


def count(text: str) -> int:
    """An argument's type. argparse shows its name in the error."""
    if not text.isdigit():
        raise ValueError(text)
    return int(text)


def _list_examples(arguments: argparse.Namespace) -> None:
    files = examples()
    for name, file in files.items():
        print(f"{name:{max(map(len, files))}}  {summary(file)}")


def _get_example(arguments: argparse.Namespace) -> None:
    print(find_example(arguments.name).read_text(encoding="utf-8"), end="")


def _evaluate(arguments: argparse.Namespace) -> None:
    checkpoint, render = arguments.checkpoint, arguments.render
    if checkpoint is None and isinstance(render, Path):  # As in: evaluate --render CHECKPOINT
        checkpoint, render = str(render), True
    if checkpoint is None:
        raise InputError("rllib evaluate: name a checkpoint.")
    config = (_mapping("--config", arguments.config) or {}) | _given(env=arguments.env)

    from rllib_trpe.experiments.evaluation import evaluate

    evaluate(
        checkpoint,
        config,
        episodes=arguments.episodes,
        steps=arguments.steps,
        out=arguments.out,
        gif=free_name(Path("episode"), ".gif") if render is True else render or None,
        algorithm=arguments.algo,
    )


def _report(arguments: argparse.Namespace) -> None:
    from rllib_trpe.experiments.reports.page import write_report

    print(f"Report: {write_report(arguments.runs, arguments.out or free_name(Path('report')))}")


def _replicate(arguments: argparse.Namespace) -> None:
    from rllib_trpe.experiments.startup import start_for_trials
    from rllib_trpe.settings import Positive, check

    for name in set(arguments.figures) - set(FIGURES):
        raise make_unknown_name_error("figure", name, FIGURES)
    scale = check("--scale", arguments.scale, Positive)
    start_for_trials({"address": os.environ.get("RAY_ADDRESS") or "local"}, 0)

    from rllib_trpe.experiments.replication.replicate import replicate

    tasks = [task for task in TASKS if task in arguments.tasks]
    replicate(arguments.figures or FIGURES, tasks, arguments.recipe, scale, arguments.out)


def _run_example(arguments: argparse.Namespace) -> int:
    return _run(find_example(arguments.name), arguments)


def _train(arguments: argparse.Namespace) -> int:
    match arguments.words:
        case ["file", path] if not arguments.config_file:
            return _run(Path(path), arguments)
        case [] if arguments.config_file:
            return _run(Path(arguments.config_file), arguments)
        case [] if arguments.algo:
            return _run(None, arguments)
    raise InputError("rllib train: give either 'file PATH' or '--algo NAME --env ENV'.")


def _run(file: Path | None, arguments: argparse.Namespace) -> int:
    from rllib_trpe.experiments.files import parse_experiment, read_experiments
    from rllib_trpe.experiments.limits import validate_limits

    flags = _overrides(arguments)
    experiments = read_experiments(file) if file else {"default": {}}
    if name := arguments.experiment_name:
        if len(experiments) > 1:
            raise InputError(f"--experiment-name cannot name all the experiments of {file}.")
        experiments = {name: next(iter(experiments.values()))}
    source = file or "rllib train"
    for name, entries in experiments.items():  # What can be checked without Ray, at once.
        with prefix_errors(source if len(experiments) == 1 else f"{source}: {name}"):
            validate_limits(parse_experiment(entries, flags))
    address = arguments.ray_address or os.environ.get("RAY_ADDRESS") or "local"
    sizes = arguments.ray_num_cpus, arguments.ray_num_gpus, arguments.ray_object_store_memory
    if address != "local" and (any(sizes) or arguments.ray_ui):
        raise InputError(
            f"{'--ray-address' if arguments.ray_address else 'RAY_ADDRESS'} joins a cluster that "
            "is running: other --ray flags cannot change it. For a private Ray, give "
            "--ray-address local."
        )
    ray_options = _given(
        address=address,
        dashboard=arguments.ray_ui,
        num_cpus=arguments.ray_num_cpus,
        num_gpus=arguments.ray_num_gpus,
        object_store_memory=arguments.ray_object_store_memory,
    )

    from rllib_trpe.experiments.startup import start_for_trials

    start_for_trials(ray_options, arguments.v)

    from rllib_trpe.experiments.train import train

    return train(
        experiments,
        source,
        flags,
        resume=arguments.resume,
        verbosity=arguments.v,
    )


def _overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags, in the form of an experiment."""
    checkpoints = _given(
        checkpoint_frequency=arguments.checkpoint_freq,
        checkpoint_at_end=arguments.checkpoint_at_end,
        num_to_keep=arguments.keep_checkpoints_num,
        checkpoint_score_attribute=arguments.checkpoint_score_attr,
    )
    config = _mapping("--config", arguments.config) or {}
    return _given(
        run=vars(arguments).get("algo"),
        env=arguments.env or config.get("env"),
        pretrained=arguments.pretrained,
        restore=arguments.restore,
        scheduler=arguments.scheduler,
        scheduler_config=_mapping("--scheduler-config", arguments.scheduler_config),
        stop=_mapping("--stop", arguments.stop),
        config=config | _given(seed=arguments.seed, framework=arguments.framework) or None,
        num_samples=arguments.num_samples,
        checkpoint_config=checkpoints or None,
        storage_path=arguments.storage_path,
        resources_per_trial=_mapping("--resources-per-trial", arguments.resources_per_trial),
    )


def _mapping(flag: str, text: str | None) -> dict[str, Any] | None:
    from rllib_trpe.experiments.yaml_files import parse_yaml

    if text is None:
        return None
    with prefix_errors(flag):
        if not isinstance(value := parse_yaml(text), dict):
            raise InputError(f'needs a mapping such as {{"name": 1}}, not {text!r}.')
    return value


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
