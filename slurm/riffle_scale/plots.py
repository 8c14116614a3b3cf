"""Line plots over rank counts, as SVG that stands alone."""

import math
from dataclasses import dataclass
from html import escape

WIDTH, HEIGHT = 440, 250
LEFT, RIGHT, TOP, BOTTOM = 64, 18, 34, 42
LEGEND_ROW = 17
DIGIT_WIDTH = 7

# Okabe and Ito's palette, which the colour-blind can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
DASHES = {"global": "none", "blocks": "6 3", "none": "2 3"}


@dataclass
class Mark:
    ranks: int
    value: float
    lowest: float
    highest: float
    is_hollow: bool


@dataclass
class Line:
    label: str
    colour: str
    dashes: str
    marks: list[Mark]


IDEAL = Line("ideal scaling", "#888", "10 3 2 3", [])


def _ticks(largest: float) -> list[float]:
    """From 0, in round steps."""
    largest = largest or 1
    unit = 10.0 ** math.floor(math.log10(largest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if largest / (unit * factor) <= 5)
    return [step * i for i in range(math.ceil(largest / step - 1e-9) + 1)]


def _logarithmic_ticks(smallest: float, largest: float) -> list[float]:
    """From the last round number below `smallest` to the first above `largest`."""
    factors = (1, 2, 5) if largest / smallest < 300 else (1,)
    powers = range(math.floor(math.log10(smallest)) - 1, math.ceil(math.log10(largest)) + 2)
    rounds = [factor * 10.0**power for power in powers for factor in factors]
    first = max(tick for tick in rounds if tick < smallest)
    last = min(tick for tick in rounds if tick > largest)
    return [tick for tick in rounds if first <= tick <= last]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


class _Axes:
    """Ranks are on a logarithmic scale. Where values are too, ideal scaling is a straight line."""

    def __init__(self, ranks: list[int], values: list[float], is_logarithmic: bool) -> None:
        self.ranks = ranks
        self.is_logarithmic = is_logarithmic and min(values) > 0
        if self.is_logarithmic:
            self.ticks = _logarithmic_ticks(min(values), max(values))
        else:
            self.ticks = _ticks(max(values))

    def x(self, count: int) -> float:
        span = math.log(self.ranks[-1] / self.ranks[0])
        share = math.log(count / self.ranks[0]) / span if span else 0.5
        return LEFT + 12 + share * (WIDTH - LEFT - RIGHT - 24)

    def y(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        share = math.log(value / low, high / low) if self.is_logarithmic else value / high
        return HEIGHT - BOTTOM - share * (HEIGHT - TOP - BOTTOM)

    def draw(self, unit: str) -> list[str]:
        parts = []
        for tick in self.ticks:
            parts.append(f'<path d="M{LEFT} {self.y(tick):.1f}H{WIDTH - RIGHT}" stroke="#ddd"/>')
            parts.append(_text(LEFT - 6, self.y(tick) + 4, number(tick), "end"))
        free_up_to = math.inf
        for count in reversed(self.ranks):  # a label that would touch a larger count's is left out
            half = DIGIT_WIDTH * len(f"{count:,}") / 2 + 2
            if self.x(count) + half <= free_up_to:
                parts.append(_text(self.x(count), HEIGHT - BOTTOM + 16, f"{count:,}"))
                free_up_to = self.x(count) - half
        parts.append(_text((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 10, "ranks"))
        unit += ", log scale" * self.is_logarithmic
        parts.append(_text(-(TOP + HEIGHT - BOTTOM) / 2, 13, unit, more='transform="rotate(-90)"'))
        return parts


def _text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{escape(words)}</text>'


def _stroke(line: Line, points: list[tuple[float, float]]) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    look = f'stroke="{line.colour}" stroke-dasharray="{line.dashes}" stroke-width="1.8"'
    title = f"<title>{escape(line.label)}</title>"
    return f'<polyline points="{path}" fill="none" {look}>{title}</polyline>'


def _dot(x: float, y: float, colour: str, is_hollow: bool, tip: str, radius: float = 3.5) -> str:
    look = f'fill="{"white" if is_hollow else colour}" stroke="{colour}" stroke-width="1.6"'
    geometry = f'cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}"'
    return f"<circle {geometry} {look}><title>{escape(tip)}</title></circle>"


def _bar(x: float, low: float, high: float, colour: str) -> str:
    path = f"M{x:.1f} {low:.1f}V{high:.1f}M{x - 4:.1f} {low:.1f}h8M{x - 4:.1f} {high:.1f}h8"
    return f'<path class="spread" d="{path}" stroke="{colour}" fill="none"/>'


def _legend(lines: list[Line]) -> tuple[list[str], int]:
    """Two entries a row, under the plot. Also returns the height that they take."""
    marks = [mark for line in lines for mark in line.marks]
    hollow, spread = "more ranks than cores", "lowest to highest repeat"
    labels = [line.label for line in lines]
    labels += [spread] * any(mark.lowest < mark.highest for mark in marks)
    labels += [hollow] * any(mark.is_hollow for mark in marks)
    parts = []
    for index, label in enumerate(labels):
        x, y = 22 + index % 2 * (WIDTH // 2 - 6), HEIGHT + 6 + index // 2 * LEGEND_ROW
        if index < len(lines):
            parts.append(_stroke(lines[index], [(x, y), (x + 24, y)]))
        elif label == spread:
            parts.append(_bar(x + 12, y + 5, y - 5, "#555"))
        else:
            parts.append(_dot(x + 12, y, "#555", True, label))
        parts.append(_text(x + 30, y + 4, label, "start"))
    return parts, (len(labels) + 1) // 2 * LEGEND_ROW + 4


def _draw(line: Line, axes: _Axes, unit: str, radius: float) -> list[str]:
    parts = [_stroke(line, [(axes.x(m.ranks), axes.y(m.value)) for m in line.marks])]
    for mark in line.marks:
        x, tip = (
            axes.x(mark.ranks),
            f"{line.label}, {mark.ranks} ranks: {number(mark.value)} {unit}",
        )
        if mark.lowest < mark.highest:
            parts.append(_bar(x, axes.y(mark.lowest), axes.y(mark.highest), line.colour))
            tip += f" ({number(mark.lowest)} to {number(mark.highest)})"
        parts.append(_dot(x, axes.y(mark.value), line.colour, mark.is_hollow, tip, radius))
    return parts


def plot(
    title: str, unit: str, lines: list[Line], ideal: dict[int, float], is_logarithmic: bool
) -> str:
    """`ideal` has the value of ideal scaling by rank count, or is empty."""
    marks = [mark for line in lines for mark in line.marks]
    values = [value for mark in marks for value in (mark.lowest, mark.highest)]
    axes = _Axes(sorted({m.ranks for m in marks}), [*values, *ideal.values()], is_logarithmic)
    parts = [_text(WIDTH / 2, 18, title, more='font-size="13" font-weight="bold"')]
    parts += axes.draw(unit)
    if ideal:
        parts.append(_stroke(IDEAL, [(axes.x(n), axes.y(ideal[n])) for n in sorted(ideal)]))
    for index, line in enumerate(lines):
        radius = 5.5 - 3 * (index + 1) / len(lines)  # so that no mark hides an earlier one
        parts += _draw(line, axes, unit, radius)
    legend, more = _legend([*lines, IDEAL] if ideal else lines)
    size = f'viewBox="0 0 {WIDTH} {HEIGHT + more}" width="{WIDTH}" height="{HEIGHT + more}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" font-family="sans-serif" '
            'font-size="11" fill="#222">',
            f'<title>{escape(title)}</title><rect width="100%" height="100%" fill="white"/>',
            *parts,
            *legend,
            "</svg>\n",
        ]
    )
