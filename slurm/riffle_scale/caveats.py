"""What a reader must know before trusting a sweep's figures, in sentences."""

from .plots import number
from .programs import Record

GIB = 2**30


def size(count: float) -> str:
    """Bytes, in the binary units in which memory is sold."""
    for unit in "bytes", "KiB", "MiB", "GiB", "TiB":
        if count < 1024:
            return f"{number(count)} {unit}"
        count /= 1024
    return f"{number(count)} PiB"


def _page_cache(results: Record) -> list[str]:
    """The collective engine gives each part of the files one reader, so the caches add up."""
    corpus, hardware = results["corpus_bytes"], results["hardware"]
    if not hardware:
        return []
    remedy = "To measure storage, take a corpus that is several times larger."
    memory = max(found["memory_gib"] for found in hardware.values()) * GIB
    if corpus <= memory:
        return [
            f"The corpus ({size(corpus)}) fits in the page cache of one machine ({size(memory)} of "
            f"memory), so these figures may measure memory and not storage. {remedy}"
        ]
    together = {int(n): found["machines"] * found["memory_gib"] for n, found in hardware.items()}
    if nodes := min((n for n in together if corpus <= together[n] * GIB), default=None):
        return [
            f"From {nodes:,} nodes on, the corpus ({size(corpus)}) fits in the page caches of the "
            f"job's machines together ({size(together[nodes] * GIB)} of memory). Those figures may "
            f"measure memory and not storage, above all under the collective engine. {remedy}"
        ]
    return []


def of(results: Record) -> list[str]:
    found, points = _page_cache(results), results["points"]
    if crowded := sum(row["oversubscribed"] for row in points):
        found.append(
            f"{crowded} of {len(points)} points had more ranks than cores. They are hollow in the "
            "plots, and say nothing about scaling."
        )
    if points and results["plan"]["repeats"] == 1:
        found.append("Each point was measured once, so its spread is unknown.")
    for key, what in ("versions", "software"), ("settings", "settings"), ("sources", "data"):
        if len(results[key]) > 1:
            found.append(f"The points were not all measured with the same {what}.")
    return found
