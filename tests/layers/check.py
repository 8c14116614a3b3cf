#!/usr/bin/env python3
"""Checks that the C sources keep to their layers. `./dev lint` runs it.

Usage: check.py [CHECKOUT]

It reads the #include lines, whatever #if they stand under, prints each violation, and exits with 1
if there is any. The tables below are the rules; a new folder needs a place in LAYERS.
"""

import re
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

# From the lowest layer to the highest. A folder may include its own files and those of lower
# layers. Folders that share a line may not include each other.
LAYERS = [
    ["base/"],
    ["shuffle/", "io/", "ckpt/", "cuda/"],
    ["runtime/include/"],
    ["runtime/abi/"],
    ["runtime/settings/"],
    ["runtime/mpi/"],
    ["runtime/catalog/"],
    ["runtime/history/"],
    ["runtime/output/"],
    ["runtime/engine/"],
    ["runtime/trace/"],
    ["runtime/files/"],
    ["runtime/loader/"],
    ["runtime/cli/"],
]
LEVELS = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}
PUBLIC_FOLDERS = ["base/include/", "runtime/include/"]
NOT_CHECKED = ("cuda/tests/",)

# The command drives a loader through the public API, as a trainer does. It also works on token
# files, settings and ranks without a loader, so it may use those layers. Benchmarks may use all.
COMMAND, BENCHMARKS = "runtime/cli/", "runtime/cli/bench/"
COMMAND_MAY_INCLUDE = (
    "base/",
    "io/",
    "cuda/device.h",
    "runtime/output/kernels.h",  # for their name
    "runtime/include/",
    "runtime/settings/",
    "runtime/mpi/",
    COMMAND,
)

# Headers that only some files may see, even through another header: a pattern, and those files.
PRIVATE_HEADERS = [
    (r"runtime/loader/loader\.h", ("runtime/loader/", BENCHMARKS)),
    (r"(cuda\w*|nccl)\.h", ("cuda/", "runtime/output/gpu.c")),
    (r"(mpi|hdf5|H5\w+)\.h", ("io/", "runtime/")),
]

Graph = dict[str, list[str]]


def read_includes(root: Path) -> Graph:
    """What each source file includes: a path from the root, or the name of a foreign header."""

    def resolve(name: str, source: Path) -> str:
        for folder in source.parent, root, *(root / public for public in PUBLIC_FOLDERS):
            if (folder / name).is_file():
                return (folder / name).resolve().relative_to(root).as_posix()
        return name

    graph = {}
    for top in sorted({folder.split("/")[0] for folder in LEVELS}):
        for source in sorted((root / top).rglob("*")):
            path = source.relative_to(root).as_posix()
            if source.suffix in (".c", ".h", ".cu") and not path.startswith(NOT_CHECKED):
                names = re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.M)
                graph[path] = [resolve(name, source) for name in names]
    return graph


def shortest_paths(graph: Graph, start: str) -> dict[str, list[str]]:
    """A path to each node that `start` reaches, and to `start` itself if it lies on a circle."""
    paths: dict[str, list[str]] = {}
    queue = deque([[start]])
    while queue:
        path = queue.popleft()
        for node in graph.get(path[-1], []):
            if node not in paths:
                paths[node] = [*path, node]
                queue.append(paths[node])
    return paths


def circles(graph: Graph) -> Iterator[str]:
    """The shortest circle through each module. A .c file and its header are one module."""
    modules: Graph = {}
    for path, included in graph.items():
        module = path.rpartition(".")[0]
        others = {name.rpartition(".")[0] for name in included if name in graph} - {module}
        modules.setdefault(module, []).extend(sorted(others))
    reported = set()
    for module in modules:
        circle = shortest_paths(modules, module).get(module)
        if circle and frozenset(circle) not in reported:
            reported.add(frozenset(circle))
            yield f"these include each other in a circle: {' -> '.join(circle)}"


def folder_of(path: str) -> str | None:
    return next((folder for folder in LEVELS if path.startswith(folder)), None)


def wrong_includes(graph: Graph, root: Path) -> Iterator[str]:
    for path, included in graph.items():
        own = folder_of(path)
        if own is None:
            yield f"{path} is in no layer; move it, or add its folder to LAYERS"
            continue
        is_command = own == COMMAND and not path.startswith(BENCHMARKS)
        for name in included:
            if not (root / name).is_file():
                continue
            other = folder_of(name) if name in graph else None
            if other is None or (other != own and LEVELS[other] >= LEVELS[own]):
                yield f"{path} includes {name}, which is not in a lower layer"
            elif is_command and not name.startswith(COMMAND_MAY_INCLUDE):
                yield f"{path} includes {name}, which the command may not use; call the public API"


def leaked_headers(graph: Graph) -> Iterator[str]:
    for path in graph:
        for name, chain in shortest_paths(graph, path).items():
            for pattern, allowed in PRIVATE_HEADERS:
                if re.fullmatch(pattern, name) and not path.startswith(allowed):
                    yield f"{' -> '.join(chain)}: only {' and '.join(allowed)} may see that header"


def main(checkout: str = "") -> int:
    root = Path(checkout).resolve() if checkout else Path(__file__).resolve().parents[2]
    graph = read_includes(root)
    violations = [*circles(graph), *wrong_includes(graph, root), *leaked_headers(graph)]
    if not graph:
        violations.append(f"{root} has no sources of Riffle; name the top of a checkout")
    for violation in violations:
        print(violation)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:2]))
