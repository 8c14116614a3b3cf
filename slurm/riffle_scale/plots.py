"""Line plots over rank counts, as SVG that stands alone."""

import math
from dataclasses import dataclass
from html import escape

WIDTH, HEIGHT = 440, 250
LEFT, RIGHT, TOP, BOTTOM = 58, 18, 34, 42
LEGEND_ROW = 17

# Okabe and Ito's palette, which the colour-blind can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
DASHES = {"global": "none", "blocks": "6 3", "none": "2 3"}


@dataclass
class Mark:
    ranks: int
    value: float
    is_hollow: bool


@dataclass
class Line:
    label: str
    colour: str
    dashes: str
    marks: list[Mark]


def _ticks(largest: float) -> list[float]:
    """From 0, in round steps."""
    largest = largest or 1
    unit = 10.0 ** math.floor(math.log10(largest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if largest / (unit * factor) <= 5)
    return [step * i for i in range(math.ceil(largest / step - 1e-9) + 1)]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _text(x: float, y: float, words: str, anchor: str = "middle", more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {more}>{escape(words)}</text>'


def _stroke(line: Line, points: list[tuple[float, float]]) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    look = f'stroke="{line.colour}" stroke-dasharray="{line.dashes}" stroke-width="1.8"'
    return f'<polyline points="{path}" fill="none" {look}/>'


def _dot(x: float, y: float, colour: str, is_hollow: bool, tip: str, radius: float = 3.5) -> str:
    look = f'fill="{"white" if is_hollow else colour}" stroke="{colour}" stroke-width="1.6"'
    geometry = f'cx="{x:.1f}" cy="{y:.1f}" r="{radius:.1f}"'
    return f"<circle {geometry} {look}><title>{escape(tip)}</title></circle>"


def _legend(lines: list[Line]) -> tuple[list[str], int]:
    """Two entries a row, under the plot. Also returns the height that they take."""
    has_hollow = any(mark.is_hollow for line in lines for mark in line.marks)
    parts, count = [], len(lines) + has_hollow
    for index in range(count):
        x, y = 22 + index % 2 * (WIDTH // 2 - 6), HEIGHT + 6 + index // 2 * LEGEND_ROW
        if index < len(lines):
            label = lines[index].label
            parts.append(_stroke(lines[index], [(x, y), (x + 24, y)]))
        else:
            label = "more ranks than cores"
            parts.append(_dot(x + 12, y, "#555", True, label))
        parts.append(_text(x + 30, y + 4, label, "start"))
    return parts, (count + 1) // 2 * LEGEND_ROW + 4


def plot(title: str, unit: str, lines: list[Line]) -> str:
    marks = [mark for line in lines for mark in line.marks]
    ranks = sorted({mark.ranks for mark in marks})
    ticks = _ticks(max(mark.value for mark in marks))
    span = math.log(ranks[-1] / ranks[0])

    def x_of(count: int) -> float:
        share = math.log(count / ranks[0]) / span if span else 0.5
        return LEFT + 12 + share * (WIDTH - LEFT - RIGHT - 24)

    def y_of(value: float) -> float:
        return HEIGHT - BOTTOM - value / ticks[-1] * (HEIGHT - TOP - BOTTOM)

    parts = [_text(WIDTH / 2, 18, title, more='font-size="13" font-weight="bold"')]
    for tick in ticks:
        parts.append(f'<path d="M{LEFT} {y_of(tick):.1f}H{WIDTH - RIGHT}" stroke="#ddd"/>')
        parts.append(_text(LEFT - 6, y_of(tick) + 4, number(tick), "end"))
    parts += [_text(x_of(count), HEIGHT - BOTTOM + 16, f"{count:,}") for count in ranks]
    parts.append(_text((LEFT + WIDTH - RIGHT) / 2, HEIGHT - 10, "ranks"))
    parts.append(_text(-(TOP + HEIGHT - BOTTOM) / 2, 13, unit, more='transform="rotate(-90)"'))
    for index, line in enumerate(lines):
        radius = 5.5 - 3 * (index + 1) / len(lines)  # so that no mark hides an earlier one
        parts.append(_stroke(line, [(x_of(m.ranks), y_of(m.value)) for m in line.marks]))
        for mark in line.marks:
            tip = f"{line.label}, {mark.ranks} ranks: {number(mark.value)} {unit}"
            parts.append(
                _dot(x_of(mark.ranks), y_of(mark.value), line.colour, mark.is_hollow, tip, radius)
            )
    legend, more = _legend(lines)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT + more}" '
            f'width="{WIDTH}" role="img" font-family="sans-serif" font-size="11" fill="#222">',
            f'<title>{escape(title)}</title><rect width="100%" height="100%" fill="white"/>',
            *parts,
            *legend,
            "</svg>",
        ]
    )
