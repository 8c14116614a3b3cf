"""The main figures of the comparison, as bands of panels of bars in one SVG."""

from html import escape

from figures import all_figures
from loaders import OUR_SETTINGS, OURS, TITLES
from report import number

NAMES, PANEL, BAR, ROW, TOP, PANELS_IN_A_BAND = 165, 235, 160, 20, 52, 3
BLUE, GREY, ORANGE, INK = "#1f6fd0", "#aab2bd", "#e08a1e", "#24292f"


def text(x, y, words, more=""):
    return f'<text x="{x:.1f}" y="{y}" {more}>{escape(words)}</text>'


def bands(figures):
    """Panels in a band share their rows."""
    found = []
    for figure in figures:
        last = found[-1] if found else []
        if 0 < len(last) < PANELS_IN_A_BAND and list(last[0].results) == list(figure.results):
            last.append(figure)
        else:
            found.append([figure])
    return found


def bar(left, y, result, longest, scale, colour):
    low, middle, high = (BAR * result[key] / longest for key in ("min", "median", "max"))
    yield f'<rect x="{left}" y="{y}" width="{max(middle, 1):.1f}" height="14" fill="{colour}"/>'
    yield f'<path d="M{left + low:.1f} {y + 7}H{left + high:.1f}" stroke="{INK}"/>'
    yield text(left + high + 5, y + 11, number(result["median"] * scale))


def panel(left, top, figure):
    better = "more" if figure.more_is_better else "less"
    yield text(left, top + 24, figure.title, 'font-weight="bold"')
    yield text(left, top + 41, f"{figure.unit}; {better} is better")
    longest = max(result.get("max", 0) for result in figure.results.values()) or 1
    winners = figure.winners(OURS)
    for row, (name, result) in enumerate(figure.results.items()):
        y = top + TOP + row * ROW
        if "over" in result:
            yield text(left, y + 11, f"stopped: over {result['over']}")
        else:
            colour = BLUE if name in OUR_SETTINGS else ORANGE if name in winners else GREY
            yield from bar(left, y, result, longest, figure.scale, colour)


def svg(results):
    shapes, top = [], 0
    for band in bands(figure for figure in all_figures(results) if figure.is_plotted):
        for row, name in enumerate(band[0].results):
            y = top + TOP + row * ROW + 11
            shapes.append(text(NAMES - 10, y, TITLES[name], 'text-anchor="end"'))
        for index, figure in enumerate(band):
            shapes += panel(NAMES + index * PANEL, top, figure)
        top += TOP + len(band[0].results) * ROW
    legend = "Bars are medians. Lines span the runs. Orange: better than Riffle with its defaults."
    shapes.append(text(NAMES, top + 22, legend))
    width, height = NAMES + PANELS_IN_A_BAND * PANEL, top + 36
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="{INK}">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )
