"""`glowplug shell`, in the real shells."""

import os
import pty
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest

from support.lab import eventually, is_alive

SETUP = 'eval "$(glowplug shell)"'
PROGRAM = "import json, sys\nprint(sys.argv[1:])\nsys.exit(7)"
STARTED = {
    "bash": ["bash", "--norc", "--noprofile"],
    "zsh": ["zsh", "--no-rcs"],
    "fish": ["fish", "--no-config", "--private"],
}


@pytest.fixture(params=STARTED)
def shell(request):
    if not shutil.which(request.param):
        pytest.skip(f"needs {request.param}")
    return request.param


class Keyboard:
    """An interactive shell that has evaluated glowplug's code."""

    def __init__(self, lab, shell, before=""):
        self.controller, terminal = pty.openpty()
        options = lab.options(env={"TERM": "dumb"}, stdin=terminal, stdout=terminal, stderr=terminal)
        self.process = subprocess.Popen(["setsid", "--ctty", *STARTED[shell], "-i"], **options)
        os.close(terminal)
        self.shown = ""
        self.type(f"{before}{SETUP}; printf 'set%s\\n' up\n", "setup")

    def type(self, keys, expected):
        os.write(self.controller, keys.encode())
        while not (found := re.search(expected, self.shown)):
            assert select.select([self.controller], [], [], 30)[0], self.shown
            self.shown += os.read(self.controller, 4096).decode(errors="replace")
        self.shown = self.shown[found.end() :]
        return found

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.controller)


def test_plain_python_is_prepared_and_keeps_its_arguments_and_status(lab, shell):
    lab.write("main.py", PROGRAM)
    script = f"{SETUP}; {SETUP}; python main.py; glowplug status --wait; python main.py 'a b' '' '*' --help"
    result = lab.bare(*STARTED[shell], "-c", script, env={"SHELL": "/bin/other"})
    assert (result.status, result.stderr) == (7, "")
    assert result.stdout.splitlines()[-1] == "['a b', '', '*', '--help']"
    assert lab.why()["served_by"] == "snapshot"


def test_a_users_own_python_is_left_alone(lab, shell):
    own = "function python; echo mine; end" if shell == "fish" else "python() { echo mine; }"
    assert lab.bare(*STARTED[shell], "-c", f"{own}; {SETUP}; python -c 'print(1)'").stdout == "mine\n"


def test_python_outlasts_glowplug(lab, shell):
    script = f'{SETUP}; rm "$PROGRAM"; python3 -c "print(1)"'
    result = lab.bare(*STARTED[shell], "-c", script, env={"PROGRAM": str(lab.glowplug)})
    assert (result.stdout, result.stderr) == ("1\n", "")


def test_a_background_job_is_the_program(lab, shell):
    lab.write("main.py", "import os, time; print(f'pid {os.getpid()}.', flush=True); time.sleep(100)")
    with Keyboard(lab, shell) as keyboard:
        program = int(keyboard.type("python main.py &\n", r"pid (\d+)\.")[1])
        assert lab.own_processes() != [keyboard.process.pid, program], "glowplug did not start it"
        keyboard.type(f"kill {'$last_pid' if shell == 'fish' else '$!'}\n", "kill")
        eventually(lambda: not is_alive(program))


COMPLETIONS = {
    "insp\t": "inspect",
    "inspect --self\t": "inspect --self-contained",
    "inspect --gpu 80 --require n\t": "inspect --gpu 80 --require native",
    "run --level=reh\t": "run --level=rehearsed",
    "cache exp\t": "cache export",
    "cache import warm\t": "cache import warm.glowplug",
    "run --level fork setsi\t": "run --level fork setsid",
    "warm -- cat trai\t": "warm -- cat train.py",
    "python trai\t": "python train.py",
}


@pytest.mark.parametrize("extra", ["bash-completion", "nothing"])
def test_completions(lab, shell, extra):
    library = Path("/usr/share/bash-completion/bash_completion")
    if extra == "bash-completion" and (shell != "bash" or not library.exists()):
        pytest.skip("needs bash and bash-completion")
    lab.write("train.py", "")
    lab.write("warm.glowplug", "")
    before = {"zsh": "bindkey -e; autoload compinit; compinit -u -D; ", "bash": f". {library}; " * (extra != "nothing")}
    with Keyboard(lab, shell, before.get(shell, "")) as keyboard:
        for typed, completed in COMPLETIONS.items():
            # Ctrl-A goes to the start of the line, which is then printed and not run.
            line = keyboard.type(f"glowplug {typed} end\x01printf '<%s>' \n", "<glowplug>(.*)<end>")[1]
            assert " ".join(re.findall("<(.*?)>", line)) == completed


def test_another_shell_is_refused(lab):
    result = lab.bare("dash", "-c", "glowplug shell; exit", env={"SHELL": "/bin/bash"})
    assert (result.status, result.stdout) == (2, "")
    assert "dash is not bash, zsh or fish" in result.stderr
