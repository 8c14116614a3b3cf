"""What a sweep measures, and where its folder keeps things."""

import itertools
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .programs import BadUsage, Failure, Record, read_json


@dataclass(frozen=True)
class Point:
    scaling: str
    engine: str
    shuffle: str
    group_size: int | None
    cache: str
    nodes: int

    @property
    def name(self) -> str:
        cache = {"none": None, "memory": "memory"}.get(self.cache, "folder")
        values = (asdict(self) | {"cache": cache}).values()
        return "-".join(str(value) for value in values if value is not None)


@dataclass
class Plan:
    config: str | None = None
    tokens: int = 1 << 28
    nodes: list[int] = field(default_factory=lambda: [1, 2, 4])
    ranks_per_node: int = 1
    scalings: list[str] = field(default_factory=lambda: ["strong", "weak"])
    engines: list[str] = field(default_factory=lambda: ["collective", "direct"])
    shuffles: list[str] = field(default_factory=lambda: ["global", "blocks"])
    group_sizes: list[int] = field(default_factory=lambda: [256])
    caches: list[str] = field(default_factory=lambda: ["none"])
    batch: int = 8
    steps: int = 1000
    step_ms: float = 0
    repeats: int = 3
    set: list[str] = field(default_factory=list)

    def points(self) -> list[Point]:
        """Only the collective engine has groups."""
        readers = [
            (engine, size)
            for engine in self.engines
            for size in (self.group_sizes if engine == "collective" else [None])
        ]
        return [
            Point(scaling, engine, shuffle, size, cache, nodes)
            for scaling, (engine, size), shuffle, cache, nodes in itertools.product(
                self.scalings, readers, self.shuffles, self.caches, self.nodes
            )
        ]

    def batch_at(self, point: Point) -> int:
        """Under strong scaling, every job has the global batch of the largest, or just above."""
        if point.scaling == "weak":
            return self.batch
        return -(-self.batch * max(self.nodes) // point.nodes)


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def plan_file(self) -> Path:
        return self.path / "plan.json"

    @property
    def data_file(self) -> Path:
        return self.path / "tokens.h5"

    @property
    def settings_file(self) -> Path:
        """Of the generated tokens."""
        return self.path / "settings.json"

    def result_file(self, point: Point) -> Path:
        return self.path / "points" / f"{point.name}.json"

    def error_file(self, point: Point) -> Path:
        return self.path / "points" / f"{point.name}.error"

    def saved(self) -> Record:
        if not self.plan_file.exists():
            raise BadUsage(f"{self.path} holds no sweep; start one with `riffle-scale sweep`")
        return read_json(self.plan_file)

    def plan(self) -> Plan:
        try:
            return Plan(**self.saved()["plan"])
        except (KeyError, TypeError):
            raise Failure(f"{self.plan_file} is not the plan of a sweep") from None

    def missing(self) -> list[Point]:
        return [point for point in self.plan().points() if not self.result_file(point).exists()]
