"""The results as Markdown."""

from figures import all_figures, count_text
from loaders import OUR_SETTINGS, OURS, OURS_CACHED, TITLES
from storage import LATENCY_MS, PER_SECOND

RATIO_GOALS = {
    (OURS, "speed", "megatron"): "20 times or more",
    (OURS, "speed", "fastest"): "1.4 times or more",
    (OURS, "cpu", "fastest"): "1.25 times or less",
    (OURS_CACHED, "cpu", "fastest"): "under 1",
}
COUNTED = {"workers": "worker", "threads": "thread"}


def number(value):
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}" if value else "0"


def spread(summary, scale=1.0, unit=""):
    middle, low, high = (number(summary[key] * scale) for key in ("median", "min", "max"))
    return f"{middle}{unit}" + f" ({low} to {high})" * (summary["min"] != summary["max"])


def table(head, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows])


def ratio_rows(results):
    for ratio in results.get("loaders", {}).get("ratios", []):
        ours, peer, measure = ratio["ours"], ratio["peer"], ratio["measure"]
        what, key, scale, unit = {
            "speed": ("warm speed", "tokens_per_second", 1e-6, " Mtok/s"),
            "cpu": ("CPU per 10^9 tokens", "cpu_seconds_per_1e9_tokens", 1, " s"),
        }[measure]
        whom = "the fastest peer ({})" if ratio["against"] == "fastest" else "{}"
        sides = (results["loaders"]["each"][name]["warm"][key] for name in (ours, peer))
        yield [
            f"{TITLES[ours]}: {what}, against {whom.format(TITLES[peer])}",
            *(spread(side, scale, unit) for side in sides),
            spread(ratio, unit=" times"),
            RATIO_GOALS.get((ours, measure, ratio["against"]), ""),
        ]


def target_rows(results):
    if cold := results.get("cold"):
        fio = cold["fio"]
        way = f"{fio['engine']}, depth {fio['depth']}, {'direct' if fio['direct'] else 'buffered'}"
        yield [
            f"cold, against `fio` ({way})",
            f"{spread(cold['riffle_samples_per_second'])} samples/s",
            f"{spread(cold['fio_blocks_per_second'])} blocks/s",
            spread(cold["ratio"], 100, "%"),
            "80% or more",
        ]
    if pack := results.get("pack"):
        yield [
            "`riffle pack`, against `cp` and `sync`",
            spread(pack["riffle_seconds"], unit=" s"),
            spread(pack["cp_seconds"], unit=" s"),
            spread(pack["ratio"], 100, "%"),
            "70% or more",
        ]
    for engine, share in results.get("idle", {}).items():
        name = f"CPU of a rank while the read-ahead is full, `{engine}`"
        yield [name, "", "", spread(share, 100, "% of a core"), "under 1%"]


def setting_text(key, value):
    if key in COUNTED:
        return f"{value} {COUNTED[key]}" + "s" * (value != 1)
    return key.replace("_", " ") if value is True else f"{key} {value}"


def way_text(way):
    return ", ".join(setting_text(*setting) for setting in way.items()) or "defaults"


def start_text(result):
    if "over" in result:
        return f"over {result['over']}"
    return f"{spread(result, 1000)}; {result['added_memory_bytes'] / 1e6:,.0f} MB"


def speed_cells(loader):
    warm, cold = loader["warm"], loader["cold"]
    return {
        "warm, Mtok/s": spread(warm["tokens_per_second"], 1e-6),
        "warm, CPU seconds per 10^9 tokens": spread(warm["cpu_seconds_per_1e9_tokens"]),
        "cold, Mtok/s": spread(cold["tokens_per_second"], 1e-6)
        + " (cut short)" * cold["cut_short"],
        "shuffle quality (random: 1)": f"{loader['shuffle_quality']:.2f}",
        "peak memory (beyond imports), MB": "{:,.0f} ({:,.0f})".format(
            loader["peak_memory_bytes"] / 1e6, loader["added_memory_bytes"] / 1e6
        ),
    }


def start_cells(loader):
    return {
        **{
            f"first batch of {count_text(tokens)} tokens, ms; memory added": start_text(result)
            for tokens, result in loader["first_batch_seconds"].items()
        },
        "resume, ms": spread(loader["resume_seconds"], 1000)
        + " (to another batch)" * (not loader["resumes_exactly"]),
        "checkpoint, bytes": f"{loader['checkpoint_bytes']:,}",
    }


def way_cells(loader):
    ways = {f"best way, {kind}": way_text(loader[kind]["way"]) for kind in ("warm", "cold")}
    return {"version": loader["version"], **ways}


def capped_cells(loader):
    if "over" in loader:
        cells = [f"stopped: over {loader['over']}", "", "", ""]
    else:
        cells = [
            spread(loader["tokens_per_second"], 1e-6),
            f"{loader['requests']['median']:,.0f}",
            f"{loader['bytes_read']['median'] / 2**20:,.0f}",
            f"{loader['shuffle_quality']:.2f}",
        ]
    head = ["Mtok/s", "requests", "MiB read", "shuffle quality (random: 1)", "best way"]
    return dict(zip(head, [*cells, way_text(loader["way"])], strict=True))


def loader_table(loaders, cells_of):
    """A row for each loader."""
    rows = {loader["title"]: cells_of(loader) for loader in loaders.values()}
    head = ["", *next(iter(rows.values()))]
    return table(head, [[title, *cells.values()] for title, cells in rows.items()])


def win_rows(results):
    for figure in all_figures(results):
        cells = [
            ", ".join(TITLES[p] + "\\*" * figure.overlap(p, ours) for p in figure.winners(ours))
            or ("none" if ours in figure.results else "not measured")
            for ours in ours_in(results)
        ]
        if set(cells) - {"none", "not measured"}:
            yield [figure.title, *cells]


def ours_in(results):
    measured = {*results.get("loaders", {}).get("each", {}), *results.get("capped", {})}
    return [name for name in OUR_SETTINGS if name in measured]


def markdown(results):
    parts = ["Medians, with the least and the most in brackets.\n"]
    if "loaders" in results:
        each = results["loaders"]["each"]
        parts += [loader_table(each, cells) for cells in (speed_cells, start_cells, way_cells)]
    if "capped" in results:
        parts.append(
            f"One pass over {results['mib']:,} MiB, on simulated storage that takes {LATENCY_MS} ms"
            f" for each open and read, and allows {PER_SECOND:,} of them a second:\n"
        )
        parts.append(loader_table(results["capped"], capped_cells))
    if rows := list(win_rows(results)):
        parts.append("Where a peer wins, the best first. A star means that the runs overlap.\n")
        parts.append(table(["", *(f"beats {TITLES[name]}" for name in ours_in(results))], rows))
    if rows := [*ratio_rows(results), *target_rows(results)]:
        parts.append(table(["figure", "Riffle", "baseline", "result", "target"], rows))
    return "\n".join(parts)
