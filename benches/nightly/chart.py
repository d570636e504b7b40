"""The nightly job's figures as a bar chart in SVG. Each job has its own scale."""

TITLES = {
    "initial": "First load",
    "delta-recent": "A night, recent keys",
    "delta-scattered": "A night, scattered keys",
    "snapshot": "A full snapshot, 1% changed",
    "undo": "Undo of the last night",
    "query": "Totals over the active data",
}
NAMES = {"deltachain": "deltachain", "duckdb": "DuckDB", "delta-rs": "delta-rs"}
PANEL_WIDTH, PANEL_HEIGHT, MARGIN, LABEL, LONGEST_BAR, ROW = 380, 104, 16, 78, 220, 22
STYLE = """text { font: 13px system-ui, sans-serif; fill: #1f2328 } .title { font-weight: 600 }
rect { fill: #afb8c1 } .deltachain { fill: #0969da } .paper { fill: #fff }"""


def panel(title: str, seconds: dict[str, float]) -> str:
    parts = [f'<text class="title" y="14">{title}</text>']
    for row, system in enumerate(system for system in NAMES if system in seconds):
        y, width = (row + 1) * ROW + 2, max(2, round(seconds[system] / max(seconds.values()) * LONGEST_BAR))
        parts += [
            f'<text y="{y + 12}">{NAMES[system]}</text>',
            f'<rect class="{system}" x="{LABEL}" y="{y}" width="{width}" height="16" rx="2"/>',
            f'<text x="{LABEL + width + 6}" y="{y + 12}">{seconds[system]:#.3g} s</text>',
        ]
    return "".join(parts)


def draw(medians: dict[str, dict[str, float]]) -> str:
    panels = [panel(title, medians[job]) for job, title in TITLES.items() if job in medians]
    width, height = 2 * (PANEL_WIDTH + MARGIN), (len(panels) + 1) // 2 * PANEL_HEIGHT + MARGIN
    places = ((MARGIN + n % 2 * PANEL_WIDTH, MARGIN + n // 2 * PANEL_HEIGHT) for n in range(len(panels)))
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img">',
        "<title>Seconds for each job; shorter is quicker</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="paper" width="{width}" height="{height}" rx="6"/>',
        *(
            f'<g transform="translate({x} {y})">{body}</g>'
            for (x, y), body in zip(places, panels, strict=True)
        ),
        "</svg>\n",
    ]
    return "\n".join(lines)
