"""A sleep is named by what it was for, and work by its line, whether or not any cure is known."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.staging import build_library
from support.tracing import Trace, run_trace

SERVER = 'import socket; server = socket.create_server(("127.0.0.1", 0)); address = server.getsockname()'
HOLDER = (
    "import fcntl, subprocess, time; held = open('the.lock', 'w'); fcntl.flock(held, fcntl.LOCK_EX); "
    "subprocess.Popen(['sleep', '1'], pass_fds=[held.fileno()]); held.close()"
)
LATER = "import os, subprocess, time; subprocess.Popen('sleep 1; {}', shell=True)"
PEER = r"TCP connection to 127\.0\.0\.1:\d+"

# Each waits for a second or until the limit, at its last line.
WAITS = {
    "timer": ("import time\ntime.sleep(1)", "a timer"),
    "event loop's timer": ("import asyncio\nasyncio.run(asyncio.sleep(1))", "a timer"),
    "peer": (f"{SERVER}\nsocket.create_connection(address).recv(1)", PEER),
    "peer by name": (
        f"{SERVER}\nsocket.create_connection(('localhost', address[1]), timeout=9).recv(1)",
        r"TCP connection to localhost \(127\.0\.0\.1:\d+\)",
    ),
    "peer of a pool's thread": (
        f"{SERVER}; from concurrent.futures import ThreadPoolExecutor\n"
        "ThreadPoolExecutor().submit(socket.create_connection(address).recv, 1).result()",
        PEER + ", in another thread",
    ),
    "peer that refuses": (
        f"{SERVER}; server.close(); import time\nwhile socket.socket().connect_ex(address): time.sleep(0.1)",
        PEER + ", tried again and again",
    ),
    "port": (f"{SERVER}\nserver.accept()", r"others to connect to port \d+"),
    "lock": (
        f"{HOLDER}\nfcntl.flock(open('the.lock'), fcntl.LOCK_EX)",
        r"lock on /.*/the\.lock, held by process \d+ \(`.*`\)",
    ),
    "polled lock": (
        f"{HOLDER}; import filelock\nfilelock.FileLock('the.lock').acquire()",
        r"lock on /.*/the\.lock(, held by process \d+ \(`.*`\))",
    ),
    "lock file": (
        "import filelock; open('soft', 'w').close()\nfilelock.SoftFileLock('soft').acquire()",
        "lock file .*soft to go",
    ),
    "polled file": (
        LATER.format("touch done") + "\nwhile not os.path.exists('done'): time.sleep(0.1)",
        "file done to appear",
    ),
    "child": ("import subprocess\nsubprocess.run(['sleep', '1'])", "child process `sleep 1`"),
    "polled child": ("import subprocess\nsubprocess.run(['sleep', '1'], timeout=9)", "child process `sleep 1`"),
    "child's output": (
        "import subprocess\nsubprocess.check_output('sleep 1; :', shell=True)",
        "child process `sh -c sleep 1; :`",
    ),
    "Python child": (
        "import subprocess, sys\nsubprocess.run([sys.executable, '-c', 'import time; time.sleep(1)'])",
        "a timer, in child process `python.* -c .*`",
    ),
    "thread, with another on a socket for good": (
        f"{SERVER}; import threading; threading.Thread(target=server.accept, daemon=True).start()\n"
        "threading.Event().wait(0.8)\nimport time; time.sleep(0.3)",  # so that a sample sees the other outlast it
        "another thread",
    ),
}


@pytest.fixture(scope="module")
def reports(glowplug, tmp_path_factory):
    """They all sleep, so they can share the machine."""

    def run(program, folder):
        (folder / "main.py").write_text(program)
        variables = {**os.environ, "GLOWPLUG_HOME": str(folder / "home")}
        return run_trace(glowplug, folder, [sys.executable, "main.py"], variables, ["--limit", "3s"])

    with ThreadPoolExecutor(8) as pool:
        return {name: pool.submit(run, WAITS[name][0], tmp_path_factory.mktemp("wait")) for name in WAITS}


def test_each_wait_has_its_name_and_its_line(reports):
    for name, (_, pattern) in WAITS.items():
        report = reports[name].result()
        wait = report.largest("wait")
        assert re.fullmatch(pattern, wait["name"]) and wait["where"] == "main.py:2", (name, wait)
        assert report.document["interrupted_in"] in (None, f"waiting: {wait['name']} (main.py:2)"), name
        assert report.seconds("wait") > report.seconds("program"), name
    assert reports["peer"].result().warnings == ["network-wait"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("runsc") or os.geteuid() != 0, reason="needs gVisor's runsc, and root")
@pytest.mark.parametrize("name", ["timer", "peer", "port", "polled file", "child"])
def test_a_kernel_that_hides_system_calls(glowplug, write, variables, tmp_path, name):
    write("main.py", WAITS[name][0])
    sandbox = ["runsc", "--root", tmp_path / "runsc", "--network=none", "--ignore-cgroups", "do"]
    command = [glowplug, "trace", "--limit", "3s", "--json", "/dev/stdout", sys.executable, "main.py"]
    done = subprocess.run([*sandbox, *command], cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True)
    wait = Trace(write("trace.json", done.stdout)).largest("wait")
    assert re.fullmatch(WAITS[name][1], wait["name"]) and wait["where"] == "main.py:2", wait


def test_polling_without_a_pause_is_waiting_too(trace, write):
    write("main.py", LATER.format("touch done") + "\nwhile not os.path.exists('done'): pass")
    assert trace(sys.executable, "main.py").largest("wait", "file done to appear")["where"] == "main.py:2"


def test_an_import_that_sleeps_is_not_slow_code(trace, write):
    write("lib/site-packages/sleepy.py", "import time\ndef greet(): time.sleep(1.1)\ngreet()")
    write("main.py", "import os\nimport sleepy")
    report = trace(sys.executable, "main.py", PYTHONPATH="lib/site-packages")
    wait = report.largest("wait")
    assert (wait["name"], wait["function"], wait["where"]) == ("a timer", "sleepy.greet", "main.py:2")
    assert report.seconds("import", "sleepy") < wait["seconds"] / 4
    assert "of importing sleepy" in report.finding("long-wait")["evidence"]
    assert "heavy-import" not in report.ids


@pytest.fixture
def library(write, variables):
    variables["PYTHONPATH"] = "lib/site-packages"
    write(
        "lib/site-packages/tools/text.py",
        """
        import time
        def tokenise(seconds):
            end = time.time() + seconds
            while time.time() < end: pass
        """,
    )


def test_work_is_split_by_line_and_function_and_no_findings_is_not_all_that_is_said(trace, write, library):
    write("main.py", "from tools.text import tokenise\ntokenise(0.2)\ntokenise(0.6)")
    report = trace(sys.executable, "main.py")
    seconds = {phase["where"]: phase["seconds"] for phase in report.matching("program", "tools.text.tokenise")}
    assert seconds["main.py:3"] > seconds["main.py:2"] > 0
    assert report.findings == []
    assert "in the program: tools.text.tokenise (main.py:3)" in " ".join(report.done.stderr.split())


@pytest.mark.parametrize(
    "start",
    ["from concurrent.futures import ThreadPoolExecutor as Pool", "from multiprocessing import Pool"],
    ids=["thread", "process"],
)
def test_waiting_for_a_worker_is_that_worker_s_work(trace, write, library, start):
    write("main.py", f"from tools.text import tokenise\n{start}\nwith Pool(1) as pool: list(pool.map(tokenise, [0.5]))")
    report = trace(sys.executable, "main.py")
    work = report.largest("program")
    assert (work["name"], work["where"]) == ("tools.text.tokenise", "main.py:3")
    assert work["seconds"] > report.seconds("wait")


def test_waiting_for_threads_that_run_no_python_is_work_at_the_line_that_waits(trace, write, tmp_path):
    source = """#include <pthread.h>
        #include <time.h>
        static void* spin(void* unused) { for (clock_t end = clock() + 400000; clock() < end;); return unused; }
        void compute(void) { pthread_t worker; pthread_create(&worker, 0, spin, 0); pthread_join(worker, 0); }"""
    build_library(tmp_path / "libpool.so", "-pthread", source=source)
    write("main.py", "import ctypes\nctypes.CDLL('./libpool.so').compute()")
    report = trace(sys.executable, "main.py")
    assert report.largest("program")["where"] == "main.py:2"
    assert report.seconds("program") > report.seconds("wait")


def test_the_limit_says_where_the_program_was(trace, write, library):
    write("main.py", "from tools.text import tokenise\ntokenise(1000)")
    report = trace(sys.executable, "main.py", options=["--limit", "1s"])
    assert report.document["interrupted_in"] == "the program: tools.text.tokenise (main.py:2)"
