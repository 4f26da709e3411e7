"""Draws speed ratios as bars on a logarithmic axis, in SVG."""

import math
from dataclasses import dataclass

ROW = 16
TOP = 48
WIDTH = 760
ONE = 330
PER_DOUBLING = 85
TICKS = (0.5, 1, 2, 4, 8, 16)
MET, MISSED = "#2a7f62", "#c4622d"


@dataclass(frozen=True)
class Bar:
    label: str
    ratio: float
    goal: float


def _x(ratio: float) -> float:
    return round(ONE + PER_DOUBLING * math.log2(min(max(ratio, 0.4), 24)), 1)


def chart(bars: list[Bar]) -> str:
    bottom = TOP + ROW * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 8}" '
        'font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="8" y="18" font-size="13">'
        "How many times faster Hoodoo is than the best native peer. A mark is the goal.</text>",
    ]
    for tick in TICKS:
        parts.append(f'<path d="M{_x(tick)} {TOP - 4}V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{_x(tick)}" y="{TOP - 8}" text-anchor="middle">{tick:g}x</text>')
    for number, bar in enumerate(bars):
        y, (left, right) = TOP + ROW * number, sorted((ONE, _x(bar.ratio)))
        colour = MET if bar.ratio >= bar.goal else MISSED
        parts += [
            f'<text x="8" y="{y + 11}">{bar.label}</text>',
            f'<path d="M{left} {y + 7}H{right}" stroke="{colour}" stroke-width="11"/>',
            f'<path d="M{_x(bar.goal)} {y}v14" stroke="black" stroke-width="2"/>',
            f'<text x="{max(right, _x(bar.goal)) + 5}" y="{y + 11}">{bar.ratio:.1f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
