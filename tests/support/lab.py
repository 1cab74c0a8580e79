"""A place to run commands both bare and through glowplug, and to compare all that they did."""

import difflib
import json
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

PYTHON = os.environ.get("PYTHON_UNDER_TEST", sys.executable)
PASSED_ON = (
    "PATH",
    "PYTHONPYCACHEPREFIX",
    "HOME",
    "LD_LIBRARY_PATH",
    "CUDA_HOME",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
)


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    files: dict
    level: str = field(default="", compare=False)
    served_by: str = field(default="", compare=False)
    reason: str = field(default="", compare=False)
    reason_ids: tuple = field(default=(), compare=False)


def differences(bare, ours):
    def lines(result):
        text = f"status={result.status}\nstdout:\n{result.stdout}\nstderr:\n{result.stderr}\n{result.files}"
        return [part for line in text.splitlines() for part in textwrap.wrap(line, 200, break_on_hyphens=False)]

    return "\n".join(difflib.unified_diff(lines(bare), lines(ours), "bare", "glowplug", n=1, lineterm=""))[:3000]


def native_module():
    """The file of `_queue`, a small extension module that fits the Python under test."""
    return subprocess.check_output([PYTHON, "-c", "import _queue; print(_queue.__file__)"], text=True).strip()


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def first_process():
    """A prefix that makes a command process 1, as a container's entry point is."""
    prefix = ["unshare", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a PID namespace")
    return prefix


class Lab:
    """Programs run in `work`, and may write into `work/out`. Whatever is in `site` counts as installed."""

    def __init__(self, glowplug, folder):
        self.glowplug, self.folder = glowplug, folder
        self.work, self.site, self.home = folder / "work", folder / "site-packages", folder / "state"
        self.work.mkdir()
        self.site.mkdir()
        self.env = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
        self.env.update(GLOWPLUG_HOME=str(self.home), PYTHONPATH=str(self.site), LANG="C.UTF-8")
        self._reports = 0

    def write(self, name, text, folder=None):
        path = (folder or self.work) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        if text.lstrip().startswith("#!"):
            path.chmod(0o755)
        # Python trusts bytecode whose source has the same size and second.
        shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
        return path

    def install(self, name, text):
        return self.write(name, text, self.site)

    def options(self, env=None, **options):
        variables = {name: value for name, value in {**self.env, **(env or {})}.items() if value is not None}
        stdin = {} if "input" in options else {"stdin": subprocess.DEVNULL}
        return {"cwd": self.work, "env": variables, **stdin, **options}

    def execute(self, command, **options):
        out = self.work / "out"
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        text = {"encoding": "utf-8", "errors": "surrogateescape"}
        done = subprocess.run(command, capture_output=True, timeout=300, **text, **self.options(**options))
        files = {path.name: (path.read_bytes(), path.stat().st_mode) for path in out.iterdir() if path.is_file()}
        return Result(done.returncode, done.stdout, done.stderr, files)

    def new_report(self):
        self._reports += 1
        return self.folder / f"report-{self._reports}.json"

    def bare(self, *command, prefix=(), **options):
        return self.execute([*prefix, *command], **options)

    def run(self, *command, prefix=(), flags=(), report=False, **options):
        """As users type it. With `report`, for where `why` cannot know, glowplug must stay beside the program."""
        file = self.new_report()
        flags = [*flags, "--report", file] if report else flags
        words = ["run", *flags, "--"] if flags else []
        result = self.execute([*prefix, self.glowplug, *words, *command], **options)
        if report:
            document = json.loads(file.read_text())
            reasons = [{"id": document["reason_id"], "evidence": document["reason"]}]
        else:
            document = self.why()
            reasons = document["reasons"]
        result.level, result.served_by = document["level"], document["served_by"]
        result.reason = "; ".join(reason["evidence"] for reason in reasons)
        result.reason_ids = tuple(reason["id"] for reason in reasons)
        return result

    def on_terminal(self, *command):
        """All that a run shows on a terminal."""
        return self.bare("script", "-qec", shlex.join([self.glowplug, *command]), "/dev/null").stdout

    def why(self, *command):
        words = [self.glowplug, "why", "--json", *(["--", *command] if command else [])]
        return json.loads(subprocess.check_output(words, **self.options()))

    def start(self, *command, **options):
        """Returns the client, which has a `report` path, without waiting for it."""
        report = self.new_report()
        options = self.options(**{"stdout": subprocess.PIPE, "text": True, **options})
        client = subprocess.Popen([self.glowplug, "run", "--report", report, *command], **options)
        client.report = report
        return client

    def status(self, *flags):
        done = subprocess.run([self.glowplug, "status", "--json", *flags], capture_output=True, **self.options())
        return json.loads(done.stdout)

    def wait(self):
        return self.status("--wait")

    def stop(self):
        subprocess.run([self.glowplug, "stop"], check=True, **self.options())

    def prepared(self):
        """Snapshots and templates, once preparation is over, each with the most recently used first."""
        status = self.wait()
        return status["snapshots"] + status["templates"]

    def left_out(self):
        return " ".join(why for each in self.prepared() for why in each["left_out"])

    def same(self, *command, level, expected=None, flags=(), report=False, **options):
        """One run, once preparation is over, which must equal the bare command's and reach `level`, if given."""
        expected = expected or self.bare(*command, **options)
        prepared = self.prepared()
        result = self.run(*command, flags=flags, report=report, **options)
        assert result == expected, f"{result.level}: {result.reason}\n{differences(expected, result)}"
        assert level in (None, result.level), (result.reason, [each["left_out"] for each in prepared])
        return result

    def cold_then_hot(self, *command, level="fork", report=False, **options):
        """The first run may borrow another command's snapshot."""
        expected = self.bare(*command, **options)
        self.same(*command, level=None if self.prepared() else "plain", expected=expected, report=report, **options)
        return self.same(*command, level=level, expected=expected, report=report, **options)

    def check(self, source, *arguments, **options):
        self.write("main.py", source)
        return self.cold_then_hot(PYTHON, "main.py", *arguments, **options)

    def again(self, *arguments, level="fork", **options):
        return self.same(PYTHON, "main.py", *arguments, level=level, **options)

    def own_processes(self, variable="GLOWPLUG_HOME"):
        """Every live process that has this lab's value of a variable in its first environment."""
        value = self.env.get(variable, self.home)
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if f"{variable}={value}\0".encode() in (entry / "environ").read_bytes():
                    found.append(int(entry.name))
            except OSError:
                continue
        return [pid for pid in found if is_alive(pid)]
