"""The results as SVG: a panel of bars for each cell, on a light and on a dark background."""

from dataclasses import dataclass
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
HEADING_HEIGHT, ROW_HEIGHT, BAR_HEIGHT = 46, 23, 16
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
        ours = next(filter(is_ours, self.entries), None)
        peer = next((name for name in ("libzmq", "zeromq", "pyzmq") if name in self.entries), None)
        if not (ours and peer):
            return ""
        if not (ratio := advantage(self.entries[ours], self.entries[peer], self.metric)):
            return ""
        if self.metric.higher_is_better:
            return f"{wording.ratio(ratio)} {peer}"
        direction = "lower" if ratio >= 1 else "higher"
        return f"{wording.ratio(max(ratio, 1 / ratio))} {direction} than {peer}"


def add(parent: Element, tag: str, text: str | None = None, **attributes: str | float) -> Element:
    named = {
        name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
        for name, value in attributes.items()
    }
    element = SubElement(parent, tag, named)
    element.text = text
    return element


def draw_bar(row: Element, name: str, spread: Spread, scale: float, theme: Theme) -> None:
    bar = add(
        row, "rect", x=LABEL_WIDTH, width=max(1, spread.median * scale), height=BAR_HEIGHT, rx=2
    )
    if driver_of(name) == "bare":
        bar.attrib |= {"fill": "none", "stroke": theme.muted, "stroke-dasharray": "3 2"}
    else:
        bar.set("fill", theme.ours if is_ours(name) else theme.peer)
    low, high = (LABEL_WIDTH + min(end * scale, BAR_LENGTH) for end in (spread.low, spread.high))
    middle = BAR_HEIGHT / 2
    add(row, "line", x1=low, x2=high, y1=middle, y2=middle, stroke=theme.text, opacity=0.6)


def draw_panel(group: Element, panel: Panel, theme: Theme) -> None:
    metric, bars = panel.metric, panel.bars()
    add(group, "text", panel.cell.title, y=14, font_size=15, font_weight=600)
    direction = "higher" if metric.higher_is_better else "lower"
    caption = f"{metric.name}; {direction} is better"
    add(group, "text", caption, y=33, font_size=12, fill=theme.muted)
    lead = add(group, "text", panel.lead(), x=PANEL_WIDTH - GUTTER, y=33, text_anchor="end")
    lead.attrib |= {"font-weight": "600", "fill": theme.ours}
    # One wild run must not shrink every bar, so a range may be cut off.
    longest = max(min(spread.high, 1.3 * spread.median) for _, spread in bars)
    scale = BAR_LENGTH / longest if longest > 0 else 0
    for index, (name, spread) in enumerate(bars):
        row = add(group, "g", transform=f"translate(0 {HEADING_HEIGHT + index * ROW_HEIGHT})")
        row.set("font-weight", "600" if is_ours(name) else "400")
        label = wording.label(name, panel.entries[name])
        add(row, "text", label, x=LABEL_WIDTH - 8, y=12.5, text_anchor="end")
        draw_bar(row, name, spread, scale, theme)
        after = LABEL_WIDTH + min(spread.high * scale, BAR_LENGTH) + 6
        add(row, "text", wording.figure(spread.median, metric), x=after, y=12.5)


def chart(panels: list[Panel], footnotes: list[str], theme: Theme) -> bytes:
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img", fill=theme.text)
    add(svg, "title", "; ".join(panel.cell.title for panel in panels))
    add(svg, "rect", width="100%", height="100%", rx=8, fill=theme.background)
    top = MARGIN
    for start in range(0, len(panels), 2):
        pair = panels[start : start + 2]
        for column, panel in enumerate(pair):
            left = MARGIN + column * (PANEL_WIDTH + GUTTER)
            draw_panel(add(svg, "g", transform=f"translate({left} {top})"), panel, theme)
        top += HEADING_HEIGHT + ROW_HEIGHT * max(len(panel.bars()) for panel in pair) + GUTTER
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
        if cell.chart == "latency":
            places.append((cell.chart, cell.metrics[1]))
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
