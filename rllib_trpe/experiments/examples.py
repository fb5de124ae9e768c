"""The tuned examples that ship with the package."""

from pathlib import Path

from rllib_trpe.errors import make_unknown_name_error

FOLDER = Path(__file__).parents[1] / "tuned_examples"


def examples() -> dict[str, Path]:
    """Each example's file, by name."""
    files = sorted(FOLDER.glob("*/*.yaml"))
    return {file.relative_to(FOLDER).with_suffix("").as_posix(): file for file in files}


def find_example(name: str) -> Path:
    files = examples()
    if name not in files:
        raise make_unknown_name_error("example", name, files)
    return files[name]


def summary(file: Path) -> str:
    """The comment on an example's first line."""
    return file.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")
