"""The figures on which loaders are ranked, and which peers do better than Riffle on each."""

from dataclasses import dataclass

from loaders import OUR_SETTINGS
from machine import summary

QUALITY_NOISE = 0.02  # between two random permutations


@dataclass
class Figure:
    title: str
    unit: str
    scale: float  # from the results to the unit
    more_is_better: bool
    results: dict  # each loader's summary, or the cap that it went over
    noise: float = 0.0
    is_plotted: bool = True

    def winners(self, ours):
        """The peers whose median is better than that of `ours`, the best first."""
        sign = 1 if self.more_is_better else -1
        scores = {n: sign * r["median"] for n, r in self.results.items() if "over" not in r}
        to_beat = scores.get(ours, float("-inf")) + self.noise
        better = [n for n, score in scores.items() if n not in OUR_SETTINGS and score > to_beat]
        return sorted(better, key=scores.get, reverse=True) if ours in self.results else []

    def overlap(self, one, other):
        """Whether the ranges of two loaders' runs meet."""
        a, b = self.results[one], self.results[other]
        return "over" not in {*a, *b} and a["min"] <= b["max"] and b["min"] <= a["max"]


def count_text(tokens):
    digits = str(tokens)
    return f"10^{len(digits) - 1}" if digits.rstrip("0") == "1" else f"{int(tokens):,}"


def gathered(loaders, *keys):
    found = {}
    for name, value in loaders.items():
        for key in keys:
            value = value if "over" in value else value[key]
        found[name] = value if isinstance(value, dict) else summary([value])
    return found


def quality(title, loaders):
    marks = gathered(loaders, "shuffle_quality")
    return Figure(title, "random is 1", 1, True, marks, QUALITY_NOISE)


def local_figures(loaders):
    for kind in "warm", "cold":
        rates = gathered(loaders, kind, "tokens_per_second")
        yield Figure(f"Speed, {kind}", "Mtok/s", 1e-6, True, rates)
    costs = gathered(loaders, "warm", "cpu_seconds_per_1e9_tokens")
    yield Figure("CPU per 10^9 tokens", "s", 1, False, costs)
    yield quality("Shuffle quality", loaders)
    sizes = sorted(next(iter(loaders.values()))["first_batch_seconds"], key=int)
    for size in sizes:
        title = f"First batch of {count_text(size)} tokens"
        starts = gathered(loaders, "first_batch_seconds", size)
        yield Figure(title, "ms", 1000, False, starts, is_plotted=size == sizes[-1])
    for title, unit, scale, key in [
        ("Resume", "ms", 1000, "resume_seconds"),
        ("Memory beyond the imports", "MB", 1e-6, "added_memory_bytes"),
        ("Checkpoint", "bytes", 1, "checkpoint_bytes"),
    ]:
        yield Figure(title, unit, scale, False, gathered(loaders, key), is_plotted=False)


def capped_figures(loaders):
    rates = gathered(loaders, "tokens_per_second")
    yield Figure("Capped storage: speed", "Mtok/s", 1e-6, True, rates)
    yield Figure("Capped storage: requests", "in one pass", 1, False, gathered(loaders, "requests"))
    yield quality("Capped storage: shuffle quality", loaders)


def all_figures(results):
    if "loaders" in results:
        yield from local_figures(results["loaders"]["each"])
    if "capped" in results:
        yield from capped_figures(results["capped"])
