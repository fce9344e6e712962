"""The results as SVG: a panel of bars for each cell, on a light and on a dark background."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from . import wording
from .cell import CPU, Cell, Metric
from .cells import CELLS, HEADLINE
from .drivers import driver_of, is_ours
from .results import Entry, Results, Spread, in_order
from .verdicts import advantage

MARGIN, PANEL_WIDTH, GUTTER = 20, 420, 20
LABEL_WIDTH, BAR_LENGTH = 178, 170
COLUMN_WIDTH, COLUMN_BAR_LENGTH = 230, 150
HEADING_HEIGHT, ROW_HEIGHT, BAR_HEIGHT = 46, 23, 16
# The charts that give each cell a row, with its median, 99th percentile and CPU.
IN_COLUMNS = ("latency", "one-way")
FONTS = "-apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"


@dataclass(frozen=True)
class Theme:
    name: str
    background: str
    text: str
    muted: str
    ours: str
    peer: str


THEMES = (
    Theme("light", "#ffffff", "#1f2328", "#59636e", "#e8710a", "#aab4bf"),
    Theme("dark", "#0d1117", "#f0f6fc", "#9198a1", "#ffa028", "#545f6c"),
)


@dataclass(frozen=True)
class Panel:
    cell: Cell
    metric: Metric
    entries: dict[str, Entry]

    def bars(self) -> list[tuple[str, Spread]]:
        """The libraries, best first, and then the bare socket."""
        sign = -1 if self.metric.higher_is_better else 1
        spreads = ((name, entry.spread(self.metric)) for name, entry in self.entries.items())
        bars = [(name, spread) for name, spread in spreads if spread]
        return sorted(bars, key=lambda bar: (driver_of(bar[0]) == "bare", sign * bar[1].median))

    def lead(self) -> str:
        """How zestmq stands against the library that it would replace."""
        rivals = ("vllm", "libzmq", "zeromq", "pyzmq")
        if not (peer := next((name for name in rivals if name in self.entries), None)):
            return ""
        ours = (entry for name, entry in self.entries.items() if is_ours(name))
        ratios = [it for entry in ours if (it := advantage(entry, self.entries[peer], self.metric))]
        if not ratios:
            return ""
        ends, link = [min(ratios), max(ratios)], ""
        if not self.metric.higher_is_better:
            link = "lower than "
            if ends[1] < 1:
                ends, link = [1 / end for end in reversed(ends)], "higher than "
        span = " to ".join(dict.fromkeys(map(wording.ratio, ends)))
        return f"{span} {link}{wording.label(peer, self.entries[peer])}"

    def label(self, name: str) -> str:
        """Beside its other front ends, zestmq's usual one needs a name too."""
        label = wording.label(name, self.entries[name])
        is_one_of_several = label == "zestmq" and sum(map(is_ours, self.entries)) > 1
        return "zestmq, one thread" if is_one_of_several else label


def add(parent: Element, tag: str, text: str | None = None, **attributes: str | float) -> Element:
    named = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, named)
    element.text = text
    return element


def draw_bar(
    row: Element, name: str, spread: Spread, scale: float, length: float, theme: Theme
) -> float:
    """Returns where its range ends."""
    bar = add(row, "rect", width=max(1, spread.median * scale), height=BAR_HEIGHT, rx=2)
    if driver_of(name) == "bare":
        bar.attrib |= {"fill": "none", "stroke": theme.muted, "stroke-dasharray": "3 2"}
    else:
        bar.set("fill", theme.ours if is_ours(name) else theme.peer)
    low, high = (min(end * scale, length) for end in (spread.low, spread.high))
    middle = BAR_HEIGHT / 2
    add(row, "line", x1=low, x2=high, y1=middle, y2=middle, stroke=theme.text, opacity=0.6)
    return high


def draw_bars(group: Element, panel: Panel, names: list[str], length: float, theme: Theme) -> None:
    spreads = dict(panel.bars())
    # One wild run must not shrink every bar, so a range may be cut off.
    longest = max(min(spread.high, 1.3 * spread.median) for spread in spreads.values())
    scale = length / longest if longest > 0 else 0
    for name, spread in spreads.items():
        row = add_row(group, names, name)
        end = draw_bar(row, name, spread, scale, length, theme)
        add(row, "text", wording.figure(spread.median, panel.metric), x=end + 6, y=12.5)


def add_row(group: Element, names: list[str], name: str) -> Element:
    place = f"translate(0 {HEADING_HEIGHT + names.index(name) * ROW_HEIGHT})"
    return add(group, "g", transform=place, font_weight=600 if is_ours(name) else 400)


def draw_names(group: Element, panel: Panel) -> list[str]:
    """Draws the title and each row's label, and returns the rows' order."""
    add(group, "text", panel.cell.title, y=14, font_size=15, font_weight=600)
    names = [name for name, _ in panel.bars()]
    for name in names:
        row = add_row(group, names, name)
        add(row, "text", panel.label(name), x=LABEL_WIDTH - 8, y=12.5, text_anchor="end")
    return names


def draw_lead(group: Element, panel: Panel, theme: Theme, **place: str | float) -> None:
    add(group, "text", panel.lead(), font_weight=600, fill=theme.ours, **place)


def draw_pair(group: Element, panels: list[Panel], theme: Theme) -> int:
    """Two panels side by side. Returns their height."""
    for column, panel in enumerate(panels):
        own = add(group, "g", transform=f"translate({column * (PANEL_WIDTH + GUTTER)} 0)")
        names = draw_names(own, panel)
        direction = "higher" if panel.metric.higher_is_better else "lower"
        # A range of ratios needs the room, and says itself which way is better.
        caption = panel.metric.name + f"; {direction} is better" * (" to " not in panel.lead())
        add(own, "text", caption, y=33, font_size=12, fill=theme.muted)
        draw_lead(own, panel, theme, x=PANEL_WIDTH - GUTTER, y=33, text_anchor="end")
        bars = add(own, "g", transform=f"translate({LABEL_WIDTH} 0)")
        draw_bars(bars, panel, names, BAR_LENGTH, theme)
    return HEADING_HEIGHT + ROW_HEIGHT * max(len(panel.bars()) for panel in panels)


def draw_columns(group: Element, panels: list[Panel], theme: Theme) -> int:
    """One cell's metrics beside one list of names. Returns their height."""
    names = draw_names(group, panels[0])
    bottom = HEADING_HEIGHT + ROW_HEIGHT * len(names)
    for column, panel in enumerate(panels):
        own = add(group, "g", transform=f"translate({LABEL_WIDTH + column * COLUMN_WIDTH} 0)")
        add(own, "text", panel.metric.name, y=36, font_size=12, fill=theme.muted)
        draw_bars(own, panel, names, COLUMN_BAR_LENGTH, theme)
        draw_lead(own, panel, theme, y=bottom + 12, font_size=11)
    return bottom + ROW_HEIGHT


def chart(panels: list[Panel], footnotes: list[str], theme: Theme) -> bytes:
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img", fill=theme.text)
    add(svg, "title", "; ".join(dict.fromkeys(panel.cell.title for panel in panels)))
    add(svg, "rect", width="100%", height="100%", rx=8, fill=theme.background)
    top = MARGIN
    if panels[0].cell.chart in IN_COLUMNS:
        draw, rows = draw_columns, [list(row) for _, row in groupby(panels, lambda it: it.cell)]
    else:
        draw, rows = draw_pair, [panels[start : start + 2] for start in range(0, len(panels), 2)]
    for row in rows:
        top += draw(add(svg, "g", transform=f"translate({MARGIN} {top})"), row, theme) + GUTTER
    for note in footnotes:
        add(svg, "text", note, x=MARGIN, y=top + 4, font_size=11, fill=theme.muted)
        top += 16
    width, height = 2 * (MARGIN + PANEL_WIDTH) + GUTTER, top + 6
    svg.attrib |= {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    svg.attrib |= {"font-family": FONTS, "font-size": "13"}
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, "unicode").encode() + b"\n"


def layout(results: Results) -> dict[str, list[Panel]]:
    """Each chart's panels, by its name."""
    charts: dict[str, list[Panel]] = {}
    for name, measured in in_order(results).items():
        cell = CELLS[name]
        places = [(cell.chart, cell.metrics[0])]
        if cell.chart in (*IN_COLUMNS, "percentiles"):
            places.append((cell.chart, cell.metrics[1]))
        if cell.chart in IN_COLUMNS:
            places.append((cell.chart, CPU))
        if name in HEADLINE:
            places += [("headline", cell.metrics[0]), ("cpu", CPU)]
        for place, metric in places:
            if (panel := Panel(cell, metric, measured.entries)).bars():
                charts.setdefault(place, []).append(panel)
    return charts


def write(results: Results, folder: Path) -> None:
    """Replaces the folder's charts, so that none is left over from other results."""
    for name in ("headline", "cpu", *(cell.chart for cell in CELLS.values())):
        for theme in THEMES:
            (folder / f"{name}-{theme.name}.svg").unlink(missing_ok=True)
    for name, panels in layout(results).items():
        hardware = dict.fromkeys(results[panel.cell.name].origin.hardware for panel in panels)
        method = "One host. Bars are medians; lines span the runs."
        for theme in THEMES:
            (folder / f"{name}-{theme.name}.svg").write_bytes(
                chart(panels, [method, *hardware], theme)
            )
