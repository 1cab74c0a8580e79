"""Reads what glowplug says of itself."""

import re
import subprocess

from support.machine import REPOSITORY

PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def help_pages(glowplug):
    def page(*command):
        return subprocess.run([glowplug, *command, "--help"], capture_output=True, text=True, check=True).stdout

    listing = page().split("SUBCOMMANDS:\n")[1].split("\n\n")[0]
    return {name: page(name) for name in re.findall(r"^  (\w+)", listing, re.MULTILINE)}


def blocks(page):
    """The language and the text of each block of code. An indented one counts as `sh`."""
    found = re.finditer(
        r"^```(\w*)\n(.*?)^```|(?<=\n\n)((?: {4}[^\n]*\n)+)", page.read_text(), re.MULTILINE | re.DOTALL
    )
    return [("sh", re.sub(r"(?m)^ {4}", "", each[3])) if each[3] else (each[1], each[2]) for each in found]
