"""A sweep's report: one HTML page that loads nothing.

Only `_tag` and `_table` take text, and both escape it, so that no name can become markup.
"""

import shlex
from collections.abc import Iterable, Sequence
from html import escape

from .caveats import size
from .figures import EFFICIENCY, SECTIONS, THROUGHPUT, WAIT_SHARE, Figure, reader, rows_by_scaling
from .plots import number
from .programs import Record

HOSTS_SHOWN, SOURCES_SHOWN = 8, 30
COMMAND_WIDTH = 76

STYLE = """
body { font: 15px/1.45 sans-serif; color: #222; background: white; max-width: 1380px;
       margin: 1.5em auto; padding: 0 1em }
p, pre { max-width: 60em; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #ccc; margin-top: 1.6em }
h2, h3 { break-after: avoid }
figure { display: inline-block; margin: 0 8px 12px 0; max-width: 100%; vertical-align: top;
         break-inside: avoid }
figcaption { font-size: 12px; margin-left: 22px }
svg { display: block; max-width: 100%; height: auto }
table { border-collapse: collapse; font-size: 13px; display: block; overflow-x: auto;
        margin-bottom: 1em }
td, th { padding: 3px 9px; text-align: left; vertical-align: top; border-bottom: 1px solid #e4e4e4 }
td, pre { white-space: pre-wrap }
tr { break-inside: avoid }
pre { background: #f5f5f5; padding: .6em 1em; font-size: 13px }
.note { background: #fff4d6; border-left: 4px solid #e69f00; padding: .6em 1em }
@media print {
  body { font-size: 10pt; margin: 0 } figure { width: 47% } figcaption { display: none }
  table { font-size: 7pt; display: table } td, th { padding: 2px 4px }
}
"""


def _tag(name: str, text: object, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(str(text))}</{name}>"


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cells(tag: str, values: Sequence[object]) -> str:
        return "<tr>" + "".join(_tag(tag, value) for value in values) + "</tr>\n"

    body = "".join(cells("td", row) for row in rows)
    return f"<table><thead>{cells('th', head)}</thead>{body}</table>"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _with_spread(figure: Figure, row: Record, gap: str = " ") -> str:
    median, lowest, highest = map(number, figure.of(row))
    return median if lowest == highest else f"{median}{gap}({lowest} to {highest})"


def _ranks(row: Record) -> str:
    return f"{row['ranks']:,}{'*' * row['oversubscribed']}"


def _figures(rows: list[Record], plan: Record, figures: list[Figure], gap: str) -> str:
    head = ["scaling", "engine", "shuffle", "ranks", "batch"]
    head += [f"{figure.title}, {figure.unit}" for figure in figures]
    body = [
        [row["scaling"], reader(row, plan), row["shuffle"], _ranks(row), row["batch"]]
        + [_with_spread(figure, row, gap) for figure in figures]
        for row in rows
    ]
    is_crowded = any(row["oversubscribed"] for row in rows)
    return _table(head, body) + _tag("p", "* More ranks than cores.") * is_crowded


def _summary(results: Record) -> list[str]:
    plan, points = results["plan"], results["points"]
    notes = list(results["warnings"])
    notes += ["These points are missing. Run the sweep again."] * bool(results["missing"])
    parts = [_tag("p", note, ' class="note"') for note in notes]
    if results["missing"]:
        parts.append(_table(["point", "why"], results["missing"].items()))
    if not points:
        return parts
    pace = f"The trainer sleeps {plan['step_ms']:g} ms for each {plan['batch']} samples."
    spread = (
        f"Each figure is the median of {plan['repeats']} runs, each with a seed of its own. "
        "Brackets and bars give the lowest and the highest. "
    )
    method = (
        f"A run times {_counted(plan['steps'], 'step')} after warm-up, with "
        f"{_counted(plan['ranks_per_node'], 'rank')} a node, under {results['launcher']}. "
        + (pace if plan["step_ms"] else "The trainer only takes batches.")
        + f" {spread * (plan['repeats'] > 1)}The last run was on {results['measured']}."
    )
    most = max(row["ranks"] for row in points)
    largest = [row for row in points if row["ranks"] == most]
    headline = _figures(largest, plan, [THROUGHPUT, EFFICIENCY, WAIT_SHARE], " ")
    return [_tag("p", method), *parts, _tag("h2", "The largest job"), headline]


def _software(versions: list[Record]) -> str:
    head = ["Riffle", "MPI", "HDF5", "CUDA", "vector kernels"]
    keys = ["riffle", "mpi", "hdf5", "cuda", "kernels"]
    return _table(head, [[found[key] or "none" for key in keys] for found in versions])


def _hardware(by_nodes: Record) -> str:
    def hosts(names: list[str]) -> str:
        rest = len(names) - HOSTS_SHOWN
        return ", ".join(names[:HOSTS_SHOWN]) + f", and {rest:,} more" * (rest > 0)

    columns = {
        "machines": "machines",
        "cores": "cores for the job",
        "cpu": "CPU",
        "memory_gib": "GiB a machine",
        "kernel": "kernel",
        "load": "prior load",
    }
    rows = [[n, *map(found.get, columns), hosts(found["hosts"])] for n, found in by_nodes.items()]
    return _table(["nodes", *columns.values(), "hosts"], rows)


def _sources(sources: list[Record]) -> str:
    rows = [
        [s["name"], s["packing"], f"{s['files']:,}", f"{s['tokens']:,}", size(s["stored_bytes"])]
        for s in sources[:SOURCES_SHOWN]
    ]
    rest = len(sources) - SOURCES_SHOWN
    table = _table(["source", "packing", "files", "tokens", "size"], rows)
    return table + _tag("p", f"results.json lists {_counted(rest, 'more source')}.") * (rest > 0)


def _command(plan: Record) -> str:
    """The command line that measures the same again."""
    words = []
    for key, value in plan.items():
        if key == "set":
            words += [f"--set={text}" for text in value]
        elif key != ("tokens" if plan["config"] else "config"):
            text = ",".join(map(str, value)) if isinstance(value, list) else value
            words.append(f"--{key.replace('_', '-')}={text}")
    lines = ["riffle-scale sweep FOLDER"]
    for word in map(shlex.quote, words):  # a browser would break a line after a flag's dashes
        if len(lines[-1]) + len(word) > COMMAND_WIDTH:
            lines.append("   ")
        lines[-1] += f" {word}"
    return " \\\n".join(lines)


def _setup(results: Record) -> list[str]:
    plan = results["plan"]
    stored = "Checkpoints are" if plan["config"] else "The generated tokens and checkpoints are"
    parts = [_tag("h2", "Software, hardware and data")]
    parts += [_software(results["versions"]), _hardware(results["hardware"])]
    parts += map(_sources, results["sources"])
    parts.append(_tag("p", f"{stored} on a file system of the type {results['file_system']}."))
    parts += [_tag("h2", "Settings"), _tag("pre", _command(plan))]
    explanation = (
        "The sweep sets engine, shuffle, group_size, cache, batch and seed for each run, makes "
        "every rank a replica, and makes the stream endless. Other keys come from --set, from "
        f"{plan['config'] or 'these settings'}, or from this version's defaults."
    )
    return [*parts, _tag("p", explanation), *(_tag("pre", text) for text in results["settings"])]


def _scaling(scaling: str, rows: list[Record], plan: Record, plots: dict[str, str]) -> list[str]:
    batch = plan["batch"] * max(plan["nodes"]) * plan["ranks_per_node"]
    meaning = {
        "strong": f"The ranks share a global batch of {batch:,} samples, rounded up.",
        "weak": f"Each rank takes {plan['batch']:,} samples a step.",
    }
    ideal = " Under ideal scaling, each rank keeps its rate from the fastest of the smallest jobs."
    parts = [_tag("h2", f"{scaling.title()} scaling"), _tag("p", meaning[scaling] + ideal)]
    for section, figures in SECTIONS.items():
        parts.append(_tag("h3", section))
        for path in (figure.file(scaling) for figure in figures):
            link = _tag("a", path, f' href="{escape(path)}"')
            parts.append(f"<figure>{plots[path]}<figcaption>{link}</figcaption></figure>")
    every = [figure for section in SECTIONS.values() for figure in section]
    return [*parts, _tag("h3", "All figures"), _figures(rows, plan, every, "\n")]


def render(results: Record, plots: dict[str, str]) -> str:
    parts = [
        '<!DOCTYPE html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>Riffle scaling report</title><style>{STYLE}</style>",
        _tag("h1", "Riffle scaling report"),
        *_summary(results),
        *(_setup(results) if results["points"] else []),
    ]
    for scaling, rows in rows_by_scaling(results).items():
        parts += _scaling(scaling, rows, results["plan"], plots)
    return "\n".join([*parts, "</html>\n"])
