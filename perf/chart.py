"""The ratios as an SVG bar chart. The scale is logarithmic, so losses point left of 1x."""
import math
from html import escape

from perf.report import Report

WIDTH, LEFT, RIGHT, TOP = 860, 290, 60, 56
BAR, GAP = 14, 12
COLOURS = ["#0b5cad", "#e08a00", "#2a9d6f", "#8e5bb5", "#777777"]
TICKS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">'
            f"{escape(words)}</text>")


def draw(report: Report) -> str:
    groups = [(row["title"], bars) for row in report["rows"]
              if (bars := {name: figures["ratio"] for name, figures in row["results"].items()
                           if name.startswith("strait") and "ratio" in figures})]
    ratios = [ratio for _, bars in groups for ratio in bars.values()]
    low, high = min([0.6, *ratios]) / 1.2, max([4.2, *ratios]) * 1.2
    colours = dict(zip(dict.fromkeys(name for _, bars in groups for name in bars), COLOURS))
    bottom = TOP + BAR * len(ratios) + GAP * len(groups)

    def place(ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * math.log(ratio / low) / math.log(high / low)

    parts = [text(10, 20, f"Speed against the fastest peer. {report['machine']}")]
    parts += [text(LEFT + 115 * n, 42, f"\u25a0 {name}", colour=colour)
              for n, (name, colour) in enumerate(colours.items())]
    for tick in (each for each in TICKS if low <= each <= high):
        parts += [f'<path d="M{place(tick):.0f} {TOP - 4}V{bottom}" '
                  f'stroke="{"#222" if tick == 1 else "#ddd"}"/>',
                  text(place(tick), bottom + 16, f"{tick:g}x", "middle")]
    y = TOP
    for title, bars in groups:
        parts.append(text(LEFT - 10, y + BAR * len(bars) / 2 + 4, title, "end"))
        for name, ratio in bars.items():
            start, end = sorted((place(1), place(ratio)))
            parts += [f'<rect x="{start:.1f}" y="{y}" width="{end - start:.1f}" '
                      f'height="{BAR - 2}" fill="{colours[name]}"/>',
                      text(end + 4, y + BAR - 3, f"{ratio:.2f}x")]
            y += BAR
        y += GAP
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
