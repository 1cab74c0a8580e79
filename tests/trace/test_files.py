"""The Perfetto trace, and the page in a real browser."""

import collections
import json

import pytest

from support.browser import browser_page, find_chromium

HOSTILE = "</script><img src=x onerror=alert(1)><!-- \udcff\x1b[2J"


def test_the_perfetto_trace_nests_and_covers_the_run(trace, gpu_program, tmp_path):
    report = trace(*gpu_program, options=["--perfetto", "perfetto.json"], STAND_IN_JIT_S=0.1)
    tracks = collections.defaultdict(list)
    for event in json.loads((tmp_path / "perfetto.json").read_text())["traceEvents"]:
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append(event)
    assert sum(event["dur"] for event in tracks.pop((0, 0))) == pytest.approx(report.wall_s * 1e6, abs=1)
    [events] = tracks.values()
    enclosing = []
    for event in events:
        enclosing = [outer for outer in enclosing if outer["ts"] + outer["dur"] > event["ts"]]
        assert all(event["ts"] + event["dur"] <= outer["ts"] + outer["dur"] for outer in enclosing)
        event["inside"] = [outer["name"] for outer in enclosing]
        enclosing.append(event)
    assert [event["inside"] for event in events if event["cat"] == "ptx-jit"] == [["cuLaunchKernel"]]


@pytest.mark.skipif(not find_chromium(), reason="needs Chromium")
def test_the_page(trace, gpu_program, tmp_path):
    report = trace(*gpu_program, HOSTILE, options=["--html", "page.html"], STAND_IN_JIT_S=0.6, STAND_IN_INIT_S=0.3)
    assert "\x1b" not in report.done.stderr
    with browser_page(tmp_path / "profile") as page:
        page.open(tmp_path / "page.html")

        def text(element):
            return page.evaluate(f"document.getElementById('{element}').innerText")

        def box(element):
            return page.evaluate(f"document.getElementById('{element}').getBoundingClientRect().toJSON()")

        def shown_range():
            return [float(word) for word in text("range").split()[::2]]

        assert "</script><img src=x" in text("command")
        assert page.evaluate("document.images.length") == 0
        assert text("findings").startswith("ptx-jit")
        assert "main.py:4" in text("phases")

        jit, canvas = report.largest("ptx-jit"), box("timeline")
        across = canvas["width"] * (jit["start_s"] + jit["seconds"] / 2) / report.wall_s
        x, y = canvas["x"] + across, canvas["y"] + 47
        pixel = f"[...document.getElementById('timeline').getContext('2d').getImageData({across}, 47, 1, 1).data]"
        assert page.evaluate(pixel) == [0xF5, 0xA0, 0x4C, 0xFF]
        page.mouse("Moved", x, y)
        assert text("tip").startswith("PTX JIT: libkernels.so")

        whole = shown_range()
        page.mouse("Wheel", x, y, deltaX=0, deltaY=-600)
        start, end = shown_range()
        assert jit["start_s"] < (start + end) / 2 < jit["start_s"] + jit["seconds"]
        assert end - start < report.wall_s / 4
        page.mouse("Pressed", x, y, button="left", buttons=1)
        page.mouse("Moved", x + 100, y, button="left", buttons=1)
        page.mouse("Released", x + 100, y, button="left")
        assert shown_range()[0] < start
        page.click(box("reset")["x"] + 5, box("reset")["y"] + 5)
        assert shown_range() == whole
        page.click(x, y, count=2)
        # The view is a tenth wider than the bar, and is off centre if the run ends with it.
        (start, end), rounding = shown_range(), 0.011
        assert start - rounding < jit["start_s"] and jit["start_s"] + jit["seconds"] < end + rounding
        assert end - start == pytest.approx(jit["seconds"] * 1.1, abs=rounding)

        assert page.seen("Runtime.exceptionThrown") == page.seen("Log.entryAdded") == []
        assert [sent["request"]["url"] for sent in page.seen("Network.requestWillBeSent")] == [
            (tmp_path / "page.html").as_uri()
        ]
