"""Whatever goes wrong with glowplug's own processes and files, a command runs exactly once or says that it died."""

import contextlib
import json
import os
import random
import shlex
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.lab import PYTHON, eventually, is_alive
from support.native import compile_library
from support.shared_gpus import ON_A_GPU, add_gpus, contexts

WAITER = (
    ON_A_GPU
    + "import os, sys\nprint(os.getpid(), flush=True)\nsys.stdin.read()\nif sys.argv[1:]: os.abort()\nsys.exit(3)"
)


def title_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0").decode()
    return ""


def processes_titled(lab, title):
    return [pid for pid in lab.own_processes() if title_of(pid) == f"glowplug: {title}"]


def kill_all(lab, title):
    for pid in eventually(lambda: processes_titled(lab, title)):
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: not processes_titled(lab, title))


def start_waiter(lab, *arguments, **options):
    client = lab.start(PYTHON, "main.py", *arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE, **options)
    return client, int(client.stdout.readline())


@pytest.fixture
def hot(lab, driver):
    add_gpus(lab, driver)
    lab.write("main.py", WAITER)
    lab.run(PYTHON, "main.py")
    lab.wait()
    return lab


@pytest.mark.parametrize("victims", [["preparer"], ["keeper"], ["preparer", "keeper"], []])
def test_a_program_outlives_glowplugs_own_processes(hot, victims):
    client, _ = start_waiter(hot)
    for title in victims:
        kill_all(hot, title)
    if not victims:
        hot.stop()
    client.communicate()
    assert (client.returncode, json.loads(client.report.read_text())["served_by"]) == (3, "spare")
    assert hot.run(PYTHON, "main.py").status == 3


@pytest.mark.parametrize(("victim", "status"), [("preparer", -signal.SIGABRT), ("keeper", 125)])
def test_a_crash_is_reported_after_that_too(hot, victim, status):
    client, _ = start_waiter(hot, "crash")
    kill_all(hot, victim)
    errors = client.communicate()[1]
    assert (client.returncode, "has died" in errors) == (status, status == 125)


@pytest.mark.parametrize("keeper_lives", [True, False])
def test_the_program_dies_with_its_client(hot, keeper_lives):
    client, program = start_waiter(hot)
    if not keeper_lives:
        kill_all(hot, "keeper")
    client.kill()
    eventually(lambda: not is_alive(program))
    client.communicate()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_group_reaches_the_programs_children(hot, number):
    source = "import subprocess\nsubprocess.run(['sh', '-c', 'test -e show && echo $$; exec cat'])"
    hot.check(ON_A_GPU + source, level="context")
    hot.write("show", "")
    [spare] = hot.wait()["spares"]
    client, child = start_waiter(hot, start_new_session=True)
    assert title_of(spare["pid"]).endswith("main.py")
    os.killpg(client.pid, number)
    eventually(lambda: not is_alive(child))
    client.communicate()
    assert client.returncode == -number


def test_a_child_that_the_program_leaves_behind_lives_on(hot):
    source = "import subprocess as s; print(s.Popen(['sleep', '60'], stdout=s.DEVNULL, stderr=s.DEVNULL).pid)"
    hot.write("other.py", ON_A_GPU + source)
    results = [(hot.run(PYTHON, "other.py", start_new_session=True), hot.wait())[0] for _ in range(2)]
    hot.stop()
    assert results[1].served_by == "spare"
    for result in results:
        assert is_alive(int(result.stdout))
        os.kill(int(result.stdout), signal.SIGKILL)


@pytest.mark.parametrize("title", ["spare", "keeper"])
def test_one_that_hangs_is_passed_over(hot, title):
    # The keeper's child that has NVML open has the keeper's title.
    pid = min(processes_titled(hot, title))
    os.kill(pid, signal.SIGSTOP)
    result = hot.run(PYTHON, "main.py")
    assert (result.status, result.served_by, result.reason_ids) == (3, "snapshot", ("spare_failed",))
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)
    hot.wait()
    assert hot.run(PYTHON, "main.py").served_by == "spare"


def test_a_thousand_runs_while_processes_are_killed_at_random(lab, driver):
    add_gpus(lab, driver)
    log_line = "os.write(os.open('log', os.O_WRONLY | os.O_APPEND), sys.argv[1].encode() + b'\\n')"
    lab.write("main.py", f"import os, sys, cuda\ncuda.use_gpu()\n{log_line}")
    lab.write("log", "")
    chance, is_over, clients = random.Random(1), threading.Event(), {}

    def kill_at_random():
        while not is_over.wait(0.25):
            with contextlib.suppress(IndexError, ProcessLookupError):
                kind = chance.choice(["preparer", "keeper", "spare", "spare", "client", "client", "client"])
                if kind == "client":
                    chance.choice(list(clients.values())).kill()
                else:
                    os.kill(chance.choice(processes_titled(lab, kind)), signal.SIGKILL)

    def run(number):
        client = clients[number] = lab.start(PYTHON, "-S", "main.py", str(number), stderr=subprocess.PIPE)
        errors = client.communicate(timeout=120)[1]
        del clients[number]
        report = client.report.read_text() if client.report.exists() else ""
        return client.returncode, errors, json.loads(report or "{}").get("level")

    killer = threading.Thread(target=kill_at_random)
    killer.start()
    try:
        with ThreadPoolExecutor(32) as pool:
            outcomes = list(pool.map(run, range(500)))
            for first in range(500, 1000, 32):  # a spare is made only in a pause
                lab.wait()
                for pid in processes_titled(lab, "spare") if first % 3 == 0 else ():
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
                outcomes += pool.map(run, range(first, min(first + 32, 1000)))
    finally:
        is_over.set()
        killer.join()
    log = (lab.work / "log").read_text().split()
    assert len(log) == len(set(log))
    for number, (status, errors, _) in enumerate(outcomes):
        assert (status == 0 and str(number) in log) or status == -signal.SIGKILL or "has died" in errors, (
            status,
            errors,
        )
    assert sum(level == "fork" for _, _, level in outcomes) > 100
    assert any(level == "context" for _, _, level in outcomes)
    lab.stop()
    eventually(lambda: not lab.own_processes())
    assert (list(lab.home.glob("run/*")), contexts(lab)) == ([], [])


AT_LISTEN = """
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>
int listen(int socket, int backlog) {
  const char* command = getenv("AT_LISTEN");
  if (command && unlink("armed") == 0) system(command);
  return syscall(SYS_listen, socket, backlog);
}
"""


@pytest.mark.parametrize("event", ["killed", "swept"])
def test_a_socket_that_is_half_made(lab, event):
    library = compile_library(lab.folder / "at_listen.so", AT_LISTEN)
    command = "kill -9 $PPID" if event == "killed" else shlex.join([str(lab.glowplug), "stop"])
    lab.write("armed", "")
    lab.write("main.py", "print(1)")
    result = lab.execute([lab.glowplug, PYTHON, "main.py"], env={"LD_PRELOAD": str(library), "AT_LISTEN": command})
    assert not (lab.work / "armed").exists()
    if event == "killed":
        assert (result.status, len(list(lab.home.glob("run/*")))) == (-signal.SIGKILL, 1)
    else:
        assert (result.stdout, len(lab.prepared())) == ("1\n", 1)
    lab.stop()
    assert list(lab.home.glob("run/*")) == []


SIGNAL_COUNTER = """
import os, signal, sys
count = 0
while sys.argv[1:] and signal.sigtimedwait([signal.SIGUSR1], 0.15 if count else 20):
    count += 1
print(count)
"""


@pytest.mark.parametrize("same_session", [False, True], ids=["detached", "same session"])
def test_signals_during_the_hand_over_arrive_once_and_no_job_stays_stopped(lab, driver, same_session):
    add_gpus(lab, driver).env.update(GLOWPLUG_SPARES="always", SLURM_JOB_ID="1" if same_session else None)
    lab.check(ON_A_GPU + SIGNAL_COUNTER, level="context")

    def launch(number):
        chance = random.Random(number)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])  # inherited, so that an early one waits
        client = lab.start(PYTHON, "main.py", "count", process_group=0)
        send = os.killpg if number % 2 else os.kill
        for each in [signal.SIGUSR1, signal.SIGTSTP, signal.SIGCONT] if number % 3 else [signal.SIGUSR1]:
            time.sleep(chance.random() * 0.02)
            send(client.pid, each)
        try:
            return client.communicate(timeout=40)[0], json.loads(client.report.read_text())["served_by"]
        finally:
            client.kill()

    outcomes = []
    with ThreadPoolExecutor(2) as pool:
        for first in range(0, 80, 2):  # one of each pair gets the spare
            lab.wait()
            outcomes += pool.map(launch, [first, first + 1])
    assert [(number, outcome) for number, outcome in enumerate(outcomes) if outcome[0] != "1\n"] == []
    assert {served_by for _, served_by in outcomes} == {"spare", "snapshot"}


def test_a_truncated_or_strange_profile(hot):
    [path] = hot.home.glob("cache/profiles/*")
    for content in [path.read_text()[:40], '{"version": 1, "sources": 7}', '{"version": 99}', "[" * 100_000]:
        hot.stop()
        path.write_text(content)
        assert hot.run(PYTHON, "main.py").status == 3
        hot.wait()
        assert hot.run(PYTHON, "main.py").served_by == "spare"
        assert json.loads(path.read_text())["version"] == 1


def test_a_long_state_path_that_is_not_ascii(lab):
    lab.env["GLOWPLUG_HOME"] = str(lab.folder / ("é ü:" * 40) / ("\udcff" * 200))
    lab.check("import json")


def test_no_home(lab):
    runtime = lab.folder / "runtime"
    runtime.mkdir()
    lab.env.update(GLOWPLUG_HOME=None, HOME=None, XDG_RUNTIME_DIR=str(runtime), XDG_CACHE_HOME=str(lab.folder))
    lab.check("import json")
    assert (runtime / "glowplug").stat().st_mode & 0o777 == 0o700
    assert lab.run("true", env={"XDG_RUNTIME_DIR": None, "XDG_CACHE_HOME": None}).status == 0


@pytest.mark.parametrize("state", ["/proc/nowhere", "/dev/null", "link"])
def test_state_that_cannot_be_used(lab, state):
    (lab.work / "link").mkdir()
    (lab.work / "link/run").symlink_to(lab.site)
    lab.env["GLOWPLUG_HOME"] = state
    lab.write("main.py", "print(1)")
    result = lab.run(PYTHON, "main.py", report=True)
    assert (result, result.reason_ids) == (lab.bare(PYTHON, "main.py"), ("own_failure",))
    assert list(lab.site.iterdir()) == []


@pytest.mark.parametrize(("options", "level"), [("size=4k", "plain"), ("ro", "plain"), ("noexec", "fork")])
def test_a_full_read_only_or_noexec_disk(lab, options, level):
    lab.home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", lab.home], capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    try:
        with contextlib.suppress(OSError):
            (lab.home / "filler").write_bytes(bytes(8192))
        lab.check("import json; print(1)", level=level, report=True)
    finally:
        lab.stop()
        subprocess.run(["umount", "-l", lab.home], check=True)


def test_stop_removes_the_operators_that_a_killed_process_of_this_host_has_left(hot):
    host = next(hot.home.glob("run/*.socket")).name.partition("-")[0]
    own, foreign = (hot.home / f"run/{each}-operators-01234567-1" for each in (host, "00000000"))
    own.touch(), foreign.touch()
    hot.stop()
    assert (own.exists(), foreign.exists()) == (False, True)


def test_another_hosts_sockets_are_left_alone(hot):
    foreign = hot.home / "run/00000000-0123456789abcdef0123.socket"
    os.link(next(hot.home.glob("run/*.socket")), foreign)
    assert len(hot.status()["spares"]) == 1
    hot.stop()
    assert hot.run(PYTHON, "main.py").status == 3
    assert foreign.exists()


def test_two_builds_side_by_side(hot):
    first, second = hot.glowplug, shutil.copy(hot.glowplug, hot.folder)
    for hot.glowplug in (second, first):
        results = [(hot.run(PYTHON, "main.py"), hot.wait())[0] for _ in range(2)]
        assert [(result.status, result.served_by == "spare") for result in results] == [(3, False), (3, True)]
    assert len(hot.status()["spares"]) == 1
    hot.stop()
    assert hot.own_processes() == []


def test_a_keeper_leaves_when_its_state_is_deleted(hot):
    shutil.rmtree(hot.home)
    eventually(lambda: not hot.own_processes())


@pytest.mark.skipif(os.getuid() != 0 or not os.path.exists("/usr/bin/python3"), reason="needs root, to be another user")
def test_another_user_can_neither_use_my_keeper_nor_make_me_use_theirs(hot):
    """The folder's mode keeps them out. This goes behind it, by a descriptor, to try the second check."""
    [socket] = hot.home.glob("run/*.socket")
    assert socket.parent.stat().st_mode & 0o777 == 0o700
    socket.chmod(0o666)
    socket.parent.chmod(0o777)
    folder = os.open(socket.parent, os.O_PATH)
    opening = f"import os, socket, sys\nos.fchdir({folder})\ns = socket.socket(socket.AF_UNIX)\n"
    as_nobody = {"user": 65534, "pass_fds": [folder], "stdout": subprocess.PIPE, "text": True, "cwd": "/"}
    ask = f"s.connect({socket.name!r})\ntry:\n s.send(b'\\x0c\\0\\0\\0kind=status\\0'); print(s.recv(9))\nexcept OSError: print(b'')"
    assert subprocess.run(["/usr/bin/python3", "-c", opening + ask], **as_nobody).stdout == "b''\n"

    hot.stop()
    listen = f"s.bind({socket.name!r})\ns.listen()\nprint(flush=True)\nprint(s.accept()[0].recv(9))"
    with subprocess.Popen(["/usr/bin/python3", "-c", opening + listen], **as_nobody) as impostor:
        impostor.stdout.readline()
        result = hot.run(PYTHON, "main.py")
        assert impostor.stdout.read() == "b''\n"
    assert (result.status, result.served_by, result.reason_ids) == (3, "snapshot", ("own_failure",))
    os.chown(socket.parent, 65534, -1)
    result = hot.run(PYTHON, "main.py", report=True)
    os.chown(socket.parent, 0, -1)
    assert (result.status, result.reason_ids, "another user" in result.reason) == (3, ("own_failure",), True)
