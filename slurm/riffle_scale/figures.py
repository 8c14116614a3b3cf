"""Which columns of a sweep's results are plotted, and how."""

from typing import NamedTuple

from .plots import COLOURS, DASHES, Line, Mark, plot
from .programs import Record


class Figure(NamedTuple):
    key: str
    title: str
    unit: str
    factor: float

    def of(self, row: Record) -> tuple[float, float, float]:
        """The median of the repeats, the lowest and the highest, in this figure's unit."""
        median, lowest, highest = (row[self.key + end] for end in ("", "_lowest", "_highest"))
        return median * self.factor, lowest * self.factor, highest * self.factor

    def file(self, scaling: str) -> str:
        return f"plots/{scaling}-{self.key}.svg"


THROUGHPUT = Figure("tokens_per_second", "Throughput", "million tokens a second", 1e-6)
EFFICIENCY = Figure("efficiency", "Efficiency", "% of the smallest job, per rank", 100)
WAIT_SHARE = Figure("wait_share", "Slowest rank's wait", "% of the run", 100)

SECTIONS = {
    "Throughput": [THROUGHPUT, EFFICIENCY],
    "The trainer's wait": [
        Figure("wait_median_seconds", "Median wait, 0 if ready", "µs a batch", 1e6),
        Figure("wait_p99_seconds", "99th percentile of waits", "ms a batch", 1e3),
        WAIT_SHARE,
    ],
    "Reads of the busiest rank, with warm-up": [
        Figure("bytes_per_rank_max", "Bytes read", "MB", 1e-6),
        Figure("requests_per_rank_max", "Requests", "ranges read", 1),
    ],
    "Start-up, save and resume": [
        Figure("open_seconds", "Opening", "ms", 1e3),
        Figure("save_seconds", "Save until durable", "ms", 1e3),
        Figure("restore_seconds", "Resume", "ms", 1e3),
    ],
}


def reader(row: Record, plan: Record) -> str:
    names_group = row["group_size"] and len(plan["group_sizes"]) > 1
    name = f"{row['engine']} by {row['group_size']}" if names_group else str(row["engine"])
    return name + {"none": "", "memory": " + memory"}.get(row["cache"], " + disk")


def rows_by_scaling(results: Record) -> dict[str, list[Record]]:
    found: dict[str, list[Record]] = {}
    for row in results["points"]:
        found.setdefault(row["scaling"], []).append(row)
    return found


def _lines(rows: list[Record], plan: Record, figure: Figure) -> list[Line]:
    readers = list(dict.fromkeys(reader(row, plan) for row in rows))
    lines: dict[str, Line] = {}
    for row in rows:
        label = f"{reader(row, plan)}, {row['shuffle']}"
        colour = COLOURS[readers.index(reader(row, plan)) % len(COLOURS)]
        line = lines.setdefault(label, Line(label, colour, DASHES[row["shuffle"]], []))
        line.marks.append(Mark(row["ranks"], *figure.of(row), row["oversubscribed"]))
    return list(lines.values())


def _ideal(rows: list[Record], figure: Figure) -> dict[int, float]:
    """Every rank keeps the rate that it has in the fastest of the smallest jobs."""
    sizes = sorted({row["ranks"] for row in rows})
    if len(sizes) < 2 or figure not in (THROUGHPUT, EFFICIENCY):
        return {}
    if figure == EFFICIENCY:
        return dict.fromkeys(sizes, figure.factor)
    best = max(figure.of(row)[0] for row in rows if row["ranks"] == sizes[0])
    return {size: best * size / sizes[0] for size in sizes}


def draw(results: Record) -> dict[str, str]:
    """Every plot as SVG, by the path of its file within the sweep's folder."""
    return {
        figure.file(scaling): plot(
            f"{figure.title} ({scaling} scaling)",
            figure.unit,
            _lines(rows, results["plan"], figure),
            _ideal(rows, figure),
            is_logarithmic=figure == THROUGHPUT,
        )
        for scaling, rows in rows_by_scaling(results).items()
        for figures in SECTIONS.values()
        for figure in figures
    }
