"""One path interface for local directories, URIs and Tune's `Checkpoint`."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from rllib_trpe.errors import InputError, wrap_user_errors

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

type StoragePath = Path | RemotePath

_URI = re.compile(r"(?P<scheme>[a-z][a-z0-9+.:-]+)://", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^/?:@]*:[^?@]*@")
# pyarrow implements these itself. Every other scheme goes through fsspec.
_PYARROW_SCHEMES = ("s3", "gs", "gcs", "hdfs", "viewfs", "abfs", "abfss")


@dataclass(frozen=True, order=True)
class RemotePath:
    """The part of `pathlib.Path`'s interface that this package uses, on a `pyarrow.fs` filesystem.

    `str` gives the URI, without any credentials that it was written with.
    """

    path: str
    filesystem: "FileSystem" = field(compare=False)  # noqa: UP037 (dataclasses evaluate it)
    uri_prefix: str = ""
    uri_query: str = ""

    def __str__(self) -> str:
        is_native = self.uri_prefix.partition(":")[0] in _PYARROW_SCHEMES
        return f"{self.uri_prefix}{quote(self.path) if is_native else self.path}{self.uri_query}"

    def __truediv__(self, name: str | os.PathLike[str]) -> Self:
        return replace(self, path=posixpath.join(self.path, Path(name).as_posix()))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Self:
        return replace(self, path=posixpath.dirname(self.path))

    def exists(self) -> bool:
        return self._get_file_type() != "NotFound"

    def is_dir(self) -> bool:
        return self._get_file_type() == "Directory"

    def is_file(self) -> bool:
        return self._get_file_type() == "File"

    def iterdir(self) -> Iterator[Self]:
        from pyarrow.fs import FileSelector

        for info in self.filesystem.get_file_info(FileSelector(self.path)):
            yield self / info.base_name

    def mkdir(self, parents: bool = True, exist_ok: bool = False) -> None:
        if not exist_ok and self.exists():
            raise FileExistsError(str(self))
        self.filesystem.create_dir(self.path)

    def read_bytes(self) -> bytes:
        with self.filesystem.open_input_stream(self.path, compression=None) as stream:
            return stream.read()

    def write_bytes(self, data: bytes) -> None:
        with self.filesystem.open_output_stream(self.path, compression=None) as stream:
            stream.write(data)

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok or self.exists():
            self.filesystem.delete_file(self.path)

    def _get_file_type(self) -> str:
        return self.filesystem.get_file_info(self.path).type.name


def resolve_path(location: Any, filesystem: FileSystem | None = None) -> StoragePath:
    """Return the absolute path that `location` names.

    Args:
        location: A local path, a URI, Tune's `Checkpoint`, or what `Algorithm.save` returns.
        filesystem: The filesystem that `location` is a path on, as RLlib's methods take it.
    """
    location = getattr(location, "checkpoint", location)
    if hasattr(location, "filesystem"):
        if isinstance(location, RemotePath):
            return location
        location, filesystem = location.path, location.filesystem
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"expected a path, a URI or a Checkpoint, not {location!r}.")
    text = os.fspath(location)
    if filesystem is not None and filesystem.type_name != "local":
        return RemotePath(text.rstrip("/"), filesystem, f"{filesystem.type_name}://")
    if not (match := _URI.match(text)):
        return Path(text).expanduser().absolute()
    with wrap_user_errors(f"cannot open {remove_credentials(text)}:"):
        return (
            Path.from_uri(text) if match["scheme"] == "file" else _open_uri(text, match["scheme"])
        )


def remove_credentials(text: str) -> str:
    """Remove `KEY:SECRET@` from any URI in `text`, so that it can be printed and saved."""
    return _CREDENTIALS.sub("", text)


def split_filesystem(path: StoragePath) -> tuple[str, FileSystem]:
    """Return the `path` and `filesystem` arguments that Ray's functions take for `path`."""
    from pyarrow.fs import LocalFileSystem

    if isinstance(path, RemotePath):
        return path.path, path.filesystem
    return str(path), LocalFileSystem()


def list_directory(directory: StoragePath) -> list[StoragePath]:
    """Return the entries of `directory` by name, or none if it is not a directory."""
    entries: list[StoragePath] = list(directory.iterdir()) if directory.is_dir() else []
    return sorted(entries, key=lambda entry: entry.name)


def walk_files(path: StoragePath) -> Iterator[StoragePath]:
    """Yield `path` if it is a file, and otherwise every file under it."""
    if path.is_file():
        yield path
    for entry in list_directory(path):
        yield from walk_files(entry)


def _open_uri(uri: str, scheme: str) -> RemotePath:
    from pyarrow import fs

    if scheme in _PYARROW_SCHEMES:
        try:
            filesystem, path = fs.FileSystem.from_uri(uri)
        except ValueError as error:  # Its message repeats the URI.
            raise ValueError(remove_credentials(str(error))) from None
    else:
        import fsspec

        fsspec_filesystem, path = fsspec.url_to_fs(uri)
        filesystem = fs.PyFileSystem(fs.FSSpecHandler(fsspec_filesystem))
    base, separator, query = remove_credentials(uri).partition("?")
    base, path = base.rstrip("/"), path.rstrip("/")
    # The prefix keeps a host that is no part of the path, as in hdfs://HOST/PATH.
    prefix = base.removesuffix(path) if base.endswith(path) else f"{scheme}://"
    return RemotePath(path, filesystem, prefix, separator + query)
