"""Draws the README's chart from the results of bench/run.py.

python bench/chart.py RESULTS.json docs/speed.svg
"""

from __future__ import annotations

import argparse
import json
from html import escape
from pathlib import Path
from typing import Any

from starts.targets import medians_of

WIDTH, LEFT, LONGEST_BAR, ROW, TOP = 720, 150, 490, 48, 58
STYLE = """
text { font: 14px system-ui, sans-serif; fill: #1f2328 } .note { font-size: 12px; fill: #59636e }
.bare { fill: #afb8c1 } .ours { fill: #d9480f } text.ours { font-weight: 600 }
"""


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def bar(kind: str, top: int, length: float, label: str) -> str:
    return (
        f'<rect class="{kind}" x="{LEFT}" y="{top}" width="{max(length, 1):.1f}" height="16"/>'
        f'<text class="{kind.replace("bare", "")}" x="{LEFT + length + 6:.1f}" y="{top + 13}">{label}</text>'
    )


def draw(results: dict[str, Any]) -> str:
    medians = {}
    for name, workload in results["workloads"].items():
        median = medians_of(workload)
        if name != "import_torch" and (ours := median.get("spare") or median.get("snapshot")):  # that is no program
            medians[name] = median["bare"], ours
    scale = LONGEST_BAR / max(bare for bare, _ in medians.values())
    height = TOP + ROW * len(medians)
    machine = escape(results["gpu"].partition(",")[0] or "no GPU")
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">',
        f'<style>{STYLE}</style><rect width="100%" height="100%" rx="6" fill="#fff"/>',
        '<text x="12" y="22">Start to exit: <tspan fill="#59636e">python</tspan> and '
        '<tspan class="ours">glowplug python</tspan></text>',
        f'<text class="note" x="12" y="40">Medians of whole processes, from the second run on; {machine}</text>',
    ]
    for index, (name, (bare, ours)) in enumerate(sorted(medians.items(), key=lambda item: item[1], reverse=True)):
        top = TOP + ROW * index
        parts.append(f'<text x="12" y="{top + 22}">{escape(name)}</text>')
        parts.append(bar("bare", top, bare * scale, duration(bare)))
        parts.append(bar("ours", top + 18, ours * scale, f"{duration(ours)}, {bare / ours:.0f} times faster"))
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    options = parser.parse_args()
    options.chart.write_text(draw(json.loads(options.results.read_text())))
