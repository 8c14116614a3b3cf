"""Runs `riffle` and its launchers."""

import os
import random
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from json import dumps, loads
from pathlib import Path
from typing import Any

Record = dict[str, Any]

SEQ_LEN = 4096  # of generated data


class Failure(Exception):
    status = 1


class BadUsage(Failure):
    status = 2


def say(message: str) -> None:
    print(f"riffle-scale: {message}", file=sys.stderr, flush=True)


def this_program() -> str:
    return os.path.abspath(sys.argv[0])


def find(name: str) -> str:
    """One of Riffle's programs: beside this one, or else on the PATH."""
    beside = os.path.dirname(this_program())
    found = shutil.which(name, path=beside) or shutil.which(name)
    if not found:
        advice = "; install libfuse3-dev, and build again" if name == "riffle-slowfs" else ""
        raise Failure(f"{name} is neither in {beside} nor on the PATH{advice}")
    return os.path.abspath(found)


def run(command: Sequence[object], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    try:
        child = subprocess.Popen(
            words,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
    except FileNotFoundError:
        raise Failure(f"{words[0]} is not on the PATH") from None
    with child:
        try:
            out, err = child.communicate()
        except KeyboardInterrupt:
            child.terminate()  # a killed launcher would leave its ranks running
            child.communicate()
            raise
    if child.returncode != 0:
        own = [line for line in err.splitlines() if line.startswith("riffle")]
        cause = "\n".join(own[-3:]) or err.strip()[-2000:]
        raise Failure(f"{cause}\n(status {child.returncode} from {shlex.join(words)})")
    return subprocess.CompletedProcess(words, 0, out, err)


def report_of(done: subprocess.CompletedProcess[str]) -> Record:
    """The command's JSON report, among whatever a site's prolog has printed to stdout."""
    lines = [line for line in done.stdout.splitlines() if line.startswith('{"')]
    if len(lines) != 1:
        raise Failure(f"{len(lines)} reports, and not one, came from {shlex.join(done.args)}")
    return dict(loads(lines[0]))


def as_flags(settings: Record) -> list[str]:
    return [f"--set={key}={value}" for key, value in settings.items()]


def mpirun(ranks: int) -> list[str]:
    """Open MPI's, with no binding, so that a read-ahead thread can take a core of its own."""
    return ["mpirun", "-n", str(ranks), "--oversubscribe", "--bind-to", "none"]


def write_whole(path: Path, text: str) -> None:
    """Replaces the file by a rename, so that an interruption leaves it as it was."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8", errors="replace")
    partial.replace(path)


def write_json(path: Path, content: object) -> None:
    write_whole(path, dumps(content, indent=1) + "\n")


def read_json(path: Path) -> Record:
    try:
        return dict(loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise Failure(f"{path}: damaged ({error}); delete it, and run the sweep again") from None


def write_random_tokens(path: Path, tokens: int) -> None:
    """As uint16, with no header."""
    numbers, piece = random.Random(path.name), 1 << 22
    with path.open("wb") as file:
        for first in range(0, tokens, piece):
            file.write(numbers.randbytes(2 * min(piece, tokens - first)))


def generate(path: Path, tokens: int) -> None:
    """A native file of random tokens."""
    raw = path.with_suffix(".raw")
    try:
        write_random_tokens(raw, tokens)
        run([find("riffle"), "pack", path, raw, "--dtype", "uint16"])
    finally:
        raw.unlink(missing_ok=True)
