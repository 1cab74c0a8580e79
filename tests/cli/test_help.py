"""--help, the man page, and what every command's output has in common."""

import os
import pty
import re
import shutil
import subprocess

import pytest

from support.manual import help_pages

COLOUR = re.compile(rb"\x1b\[\d+m")


def test_each_command_has_help_with_an_example(lab):
    pages = help_pages(lab.glowplug)
    assert {"run", "shell"} < set(pages)
    for name, page in pages.items():
        assert f"glowplug {name}" in page.split("Example:")[1]
        assert lab.bare("glowplug", "help", name).stdout == page


@pytest.mark.skipif(not shutil.which("mandoc"), reason="needs mandoc")
def test_the_man_page_is_valid_and_says_all_that_help_does(lab):
    source = lab.bare("glowplug", "--man").stdout
    complaints = lab.bare("mandoc", "-Tlint", "-Wwarning", input=source).stdout.splitlines()
    assert [line for line in complaints if "missing date" not in line] == []
    shown = re.sub(".\b", "", lab.bare("mandoc", "-Tascii", "-Owidth=300", input=source).stdout)
    for page in help_pages(lab.glowplug).values():
        assert page.split("Example:")[1].strip() in shown
        assert set(re.findall(r"--[a-z-]+", page)) - {"--help"} <= set(re.findall(r"--[a-z-]+", shown))


def on_terminal(lab, command, **variables):
    controller, terminal = pty.openpty()
    options = lab.options(env={"TERM": "xterm", **variables}, stdout=terminal, stderr=terminal)
    process = subprocess.Popen(["glowplug", *command], **options)
    os.close(terminal)
    shown = subprocess.run(["cat"], stdin=controller, capture_output=True).stdout
    os.close(controller)
    process.wait()
    return shown


@pytest.mark.parametrize("command", ["doctor", "trace python -c pass", "inspect a.ptx --gpu 80"])
def test_only_a_willing_terminal_gets_colour(lab, command):
    lab.write("a.ptx", ".version 7.0\n.target sm_80\n.visible .entry fill() { ret; }\n")
    assert COLOUR.search(on_terminal(lab, command.split()))
    assert not COLOUR.search(on_terminal(lab, command.split(), NO_COLOR="1"))
    assert b"\x1b" not in on_terminal(lab, command.split(), TERM="dumb")
    piped = lab.bare("glowplug", *command.split(), env={"TERM": "xterm"})
    assert "\x1b" not in piped.stdout + piped.stderr


@pytest.mark.parametrize("command", ["status --json", "cache show", "shell bash", "--man", "--help", "inspect ."])
def test_output_that_cannot_be_written_is_a_failure(lab, command):
    result = lab.bare("sh", "-c", f"glowplug {command} > /dev/full")
    assert (result.status, "No space left" in result.stderr) == (2, True)


def test_a_closed_pipe_ends_glowplug_quietly(lab):
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run(["glowplug", "--man"], stdout=write, stderr=subprocess.PIPE, **lab.options())
    os.close(write)
    assert (done.returncode, done.stderr) == (-13, b"")
