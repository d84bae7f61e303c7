"""A benchmark's results: figures, each perhaps with a target, as a table and as a chart."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

Samples = dict[str, list[float]]  # by what was measured, one for each round


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == round(value) else f"{value:.3g}"


@dataclass
class Figure:
    """One sample for each round. A target is met or missed by their median."""

    measure: str
    samples: Sequence[float]
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    behind: str = ""  # the plain values that a ratio was made from

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def margin(self) -> float | None:
        """How many times better than its target it is; below 1 is a miss."""
        if self.at_least is not None:
            return self.median / self.at_least
        if self.at_most is None:
            return None
        if self.median == 0:
            return 1.0 if self.at_most == 0 else math.inf
        return self.at_most / self.median

    def row(self) -> str:
        spread = (f"{number(min(self.samples))} to {number(max(self.samples))}"
                  if len(self.samples) > 1 else "")
        target = (f"≤ {number(self.at_most)}" if self.at_most is not None
                  else f"≥ {number(self.at_least)}" if self.at_least is not None else "")
        verdict = "" if self.margin is None else "met" if self.margin >= 1 else "**missed**"
        cells = (self.measure, f"{number(self.median)} {self.unit}".strip(), spread, target,
                 verdict, self.behind)
        return "| " + " | ".join(cells) + " |"


def ratio(measure: str, above: Sequence[float], below: Sequence[float], unit: str,
          at_most: float | None = None, at_least: float | None = None) -> Figure:
    """Divides round by round. A side that ran only once stands against each round of the other."""
    rounds = range(max(len(above), len(below)))
    samples = [above[index % len(above)] / below[index % len(below)] for index in rounds]
    behind = f"{number(statistics.median(above))} / {number(statistics.median(below))} {unit}"
    return Figure(measure, samples, "×", at_most, at_least, behind)


def table(figures: Iterable[Figure]) -> str:
    head = ["| Measure | Median | Spread | Target | | From |", "|---|--:|--:|--:|---|--:|"]
    return "\n".join(head + [figure.row() for figure in figures]) + "\n"


def chart(figures: Iterable[Figure]) -> str:
    """An SVG with a bar for each target, whose length is the logarithm of the margin."""
    bars = [(figure.measure, figure.margin) for figure in figures if figure.margin is not None]
    axis, per_decade, pitch, top = 690, 110, 20, 46
    height = top + pitch * len(bars) + 10
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="940" height="{height}" '
             'font-family="sans-serif" font-size="12">',
             '<rect width="100%" height="100%" fill="white"/>',
             f'<text x="{axis}" y="16" text-anchor="middle" font-weight="bold">'
             "Times better than the target</text>"]
    for decade in (-1, 0, 1, 2):
        x = axis + decade * per_decade
        parts.append(f'<path d="M{x} {top - 6}V{height - 6}" stroke="{"#ccc" if decade else "#000"}'
                     f'"/><text x="{x}" y="{top - 10}" text-anchor="middle">{10**decade}</text>')
    for index, (measure, margin) in enumerate(bars):
        y = top + index * pitch
        length = round(per_decade * math.log10(min(max(margin, 0.1), 100)))
        parts.append(
            f'<text x="{axis - per_decade - 8}" y="{y + 12}" text-anchor="end">{escape(measure)}'
            f'</text><rect x="{axis + min(length, 0)}" y="{y + 2}" width="{max(abs(length), 2)}" '
            f'height="13" fill="{"#2a7ab0" if margin >= 1 else "#d9622b"}"/>')
    return "\n".join([*parts, "</svg>\n"])
