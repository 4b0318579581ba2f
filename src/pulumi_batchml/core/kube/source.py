"""The text of files, as people save them."""

import json
import os
import re
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pulumi_batchml.errors import InputError
from pulumi_batchml.messages import Lines

MAX_BYTES = 512 * 2**20
STDIN = "<stdin>"
MAX_DEPTH = 100
SUFFIXES = (".yaml", ".yml", ".json")
UNRENDERED = "holds an unrendered template; render it first"


class FileError(InputError):
    """A file, or one document in it, cannot be read."""

    def __init__(self, file: str, line: int | None, problem: str) -> None:
        super().__init__(Lines(f"{file}:{line}: {problem}" if line else f"{file}: {problem}"))
        self.file, self.line, self.problem = file, line, problem
        self.document = ""
        """Its text, if it is one of a file's documents."""


@dataclass(frozen=True)
class Source:
    """The text of a file with plain line ends, the last included, and how the file was saved."""

    name: str
    text: str
    encoding: str = "utf-8"
    newline: str = "\n"

    def encode(self, text: str) -> bytes:
        return text.replace("\n", self.newline).encode(self.encoding)


def read_source(path: Path | str, errors: str = "strict") -> Source:
    """A file, or standard input for `-`. `errors` is as for `bytes.decode`."""
    name = STDIN if str(path) == "-" else str(path)
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb") as file:
            raw = _read_at_most(file, name)
    except OSError as error:
        raise FileError(name, None, f"cannot read it: {error.strerror}") from None
    encoding = json.detect_encoding(raw)
    try:
        text = raw.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise FileError(name, line, f"is not {encoding} text; save it as UTF-8") from None
    newline = "\r\n" if "\r\n" in text else "\n"
    if "\r" in text:
        text = re.sub(r"\r+\n|\r", "\n", text)
    text = text.replace("\n\ufeff", "\n")  # Where files with marks were joined.
    return Source(name, text.removesuffix("\n") + "\n", encoding, newline)


def files_under(path: Path) -> list[Path]:
    """The file itself, or the YAML and JSON files below a folder."""
    return [f for f in all_files_under(path) if f == path or f.suffix.lower() in SUFFIXES]


def all_files_under(path: Path) -> list[Path]:
    """Of any type, and links to folders, except what is hidden or installed."""
    if not path.is_dir():
        return [path]

    def refuse(error: OSError) -> None:
        raise FileError(str(error.filename), None, f"cannot list it: {error.strerror}")

    found: list[Path] = []
    links: list[Path] = []
    for folder, folders, names in os.walk(path, onerror=refuse):
        folders[:] = [name for name in folders if name[0] != "." and name != "node_modules"]
        found += [Path(folder, name) for name in names if name[0] != "."]
        # Not followed, since they may lead in circles.
        links += [link for name in folders if (link := Path(folder, name)).is_symlink()]
    return sorted([*filter(Path.is_file, found), *links])


def _read_at_most(file: BinaryIO, name: str) -> bytes:
    too_large = FileError(name, None, f"is larger than {MAX_BYTES >> 20} MiB; split it")
    if name != "<stdin>" and os.fstat(file.fileno()).st_size > MAX_BYTES:
        raise too_large
    raw = bytearray()
    while chunk := file.read(2**20):
        raw += chunk
        if len(raw) > MAX_BYTES:
            raise too_large
    return bytes(raw)
