"""The examples of the manual and of --help are run as they are written, on a stand-in driver."""

import re
import shutil
import sys

import pytest

from support.cuda_builds import library
from support.faulty_driver import faulty_driver
from support.machine import REPOSITORY, environment
from support.manual import PAGES, blocks, help_pages
from support.packages import wheel

IS_EXAMPLE = re.compile(r'(\w+=\S+ )*(glowplug |eval "\$\(glowplug )')
IS_SYNOPSIS = re.compile(r"\[-|\b[A-Z]+\.\.\.")
MAY_FIND_SOMETHING = re.compile(r"glowplug (doctor|inspect .*--(self-contained|require))")


def examples_of(page):
    lines = [line for language, text in blocks(page) if language == "sh" for line in text.splitlines()]
    return [line for line in lines if IS_EXAMPLE.match(line) and not IS_SYNOPSIS.search(line)]


def sessions_of(page):
    return [text for language, text in blocks(page) if language == "console"]


def pages_with(find):
    return pytest.mark.parametrize("page", [page for page in PAGES if find(page)], ids=lambda page: page.name)


@pytest.fixture
def desk(lab):
    """The files that the examples name."""
    lab.env.update(faulty_driver(lab.folder / "driver"))
    lab.write("train.py", "import json\nprint(json.dumps({'loss': 0.5}))")
    lab.write("solver", "#!/bin/sh\necho solved")
    lab.write("tests/test_model.py", "def test_small():\n    assert 1 + 1 == 2")
    # One of its own, since an example enables it.
    lab.bare(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", ".venv")
    return lab


def follow(desk, examples):
    if any("theirs.json" in line for line in examples):
        desk.bare("sh", "-c", "glowplug doctor --json > theirs.json")
    if any("dist/x.whl" in line for line in examples):
        code = library(desk.folder / "ext.so", "sm_80 compute_80").read_bytes()
        wheel(desk.work / "dist", "x", {"x/ext.so": code}).rename(desk.work / "dist/x.whl")
    for line in examples:
        result = desk.bare("bash", "-c", line)
        assert result.status in ((0, 1) if MAY_FIND_SOMETHING.match(line) else (0,)), (line, result)
        assert not re.search("glowplug: (?!verifying)", result.stderr), (line, result)


@pages_with(examples_of)
def test_the_commands_of_a_page(desk, page):
    follow(desk, examples_of(page))


def test_the_examples_of_help(desk):
    follow(desk, [page.split("Example:")[1].strip() for page in help_pages(desk.glowplug).values()])


@pages_with(sessions_of)
def test_a_session_prints_what_the_page_shows(desk, page):
    """A line of three dots stands for any lines."""
    (desk.work / "libcurand.so.10").symlink_to(environment("cuda10.2") / "lib/libcurand.so.10")
    needs = [library(desk.folder / name) for name in ("libcvcuda.so.0", "libc10.so")]
    code = library(desk.folder / "ext.so", "sm_80", link=needs).read_bytes()
    wheel(desk.work, "demo", {"demo/ext.so": code}, requires=["torch"])
    for session in sessions_of(page):
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
            pattern = "".join("(.*\n)*" if line == "...\n" else re.escape(line) for line in shown.splitlines(True))
            printed = desk.bare("bash", "-c", command, env={"LD_LIBRARY_PATH": str(desk.folder)}).stdout
            assert re.fullmatch(pattern, printed.replace(str(desk.folder), "/opt/cvcuda/lib")), printed


def test_the_python_of_the_api_page(lab):
    source = "".join(text for language, text in blocks(REPOSITORY / "docs/api.md") if language == "python")
    shutil.copytree(REPOSITORY / "python/glowplug", lab.site / "glowplug")
    result = lab.bare("python", "-c", f"{source}\nprint(glowplug.start(rehearse=rehearse).wait() is gpu.wait())")
    assert (result.stdout, result.stderr) == ("True\n", "")


def test_each_reason_is_explained():
    schema = (REPOSITORY / "python/glowplug/_agent/protocol.py").read_text()
    ids = re.findall(r'= "(\w+)"', schema.split("class ReasonId")[1].split("class ")[0])
    page = (REPOSITORY / "docs/why.md").read_text()
    assert ids and [each for each in ids if f"`{each}`" not in page] == []


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())]
    assert links
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {link}"
