"""What a process inherits from its caller. Each case changes it between runs, from a snapshot and in a spare."""

import ctypes
import os
import resource
import signal

import pytest

from support.lab import PYTHON
from support.shared_gpus import ON_A_GPU, add_gpus

GET_NO_NEW_PRIVILEGES = 39
INHERITED = """
import locale, os, resource, signal, sys, time
print(os.getcwd(), os.umask(0), os.nice(0), os.sched_getaffinity(0), os.getgroups(), os.environb, sys.argv)
print([resource.getrlimit(kind) for kind in range(16)], open("/proc/self/oom_score_adj").read())
print([signal.getsignal(number) for number in range(1, 32)], signal.pthread_sigmask(signal.SIG_BLOCK, []))
print([line for line in open("/proc/self/status") if line.startswith(("SigIgn", "SigBlk", "Name", "Cap", "NoNew"))])
print(locale.setlocale(locale.LC_CTYPE), sys.stdout.encoding, sys.getfilesystemencoding(), time.tzname)
print(os.readlink("/proc/self/ns/uts") == os.readlink(f"/proc/{os.environ.get('OUTSIDE', 'self')}/ns/uts"))
"""


def soft_limit(kind, value):
    return lambda: resource.setrlimit(kind, (value, resource.getrlimit(kind)[1]))


APPLIED_TO_EACH_RUN = {
    "folder": {"cwd": "/"},
    "umask": {"umask": 0o027},
    "soft limit": {"preexec_fn": soft_limit(resource.RLIMIT_NOFILE, 300)},
    "file size limit": {"preexec_fn": soft_limit(resource.RLIMIT_FSIZE, 1 << 20)},
    "ignored signals": {"preexec_fn": lambda: [signal.signal(n, signal.SIG_IGN) for n in (1, 2, signal.SIGCHLD)]},
    "blocked signals": {"preexec_fn": lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])},
    "memory score": {"prefix": ["choom", "-n", "200", "--"]},
    "new session": {"start_new_session": True},
    "empty variable": {"env": {"EMPTY": ""}},
    "huge variables": {"env": {f"HUGE{n}": "x" * 100_000 for n in range(5)}},
    "variable that is not UTF-8": {"env": {"ODD\udcfe": "a\udcff=\n"}},
}
NEEDING_ANOTHER_SPARE = {
    "nice": {"preexec_fn": lambda: os.nice(1)},
    "CPU set": {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])},
    "hard limit": {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))},
    "stack limit": {"preexec_fn": soft_limit(resource.RLIMIT_STACK, 4 << 20)},
    "no new privileges": {"prefix": ["setpriv", "--no-new-privs"]},
    "C locale": {"env": {"LANG": "C"}},
    "strict C locale": {"env": {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}},
    "stream encoding": {"env": {"PYTHONIOENCODING": "latin-1:replace"}},
    "unbuffered": {"env": {"PYTHONUNBUFFERED": "1"}},
    "time zone": {"env": {"TZ": "XYZ-3"}},
    "preloaded library": {"env": {"LD_PRELOAD": "libm.so.6"}},
}
NEEDING_ROOT = {
    "groups": {"prefix": ["setpriv", "--groups", "12345"]},
    "capabilities": {"prefix": ["setpriv", "--bounding-set", "-chown"]},
}


@pytest.fixture(params=["fork", "context"])
def level(request):
    return request.param


@pytest.fixture
def check(lab, driver, level):
    add_gpus(lab, driver)

    def check(source, **options):
        command = [PYTHON, lab.write("main.py", ON_A_GPU * (level == "context") + source)]
        lab.cold_then_hot(*command, level=level, **options)
        return command

    return check


@pytest.fixture
def program(check):
    return check(INHERITED)


@pytest.mark.parametrize("name", APPLIED_TO_EACH_RUN)
def test_applied_to_each_run(lab, program, level, name):
    lab.same(*program, level=level, **APPLIED_TO_EACH_RUN[name])


@pytest.mark.parametrize("name", [*NEEDING_ANOTHER_SPARE, *NEEDING_ROOT])
def test_needs_another_spare_and_maybe_another_snapshot(lab, program, level, name):
    if name in NEEDING_ROOT and os.getuid() != 0:
        pytest.skip("needs root")
    if name == "CPU set" and len(os.sched_getaffinity(0)) == 1:
        pytest.skip("needs two cores")
    if name == "no new privileges" and ctypes.CDLL(None).prctl(GET_NO_NEW_PRIVILEGES, 0, 0, 0, 0) == 1:
        pytest.skip("the flag is set already, as it always is under gVisor")
    lab.cold_then_hot(*program, level=level, **{**NEEDING_ANOTHER_SPARE, **NEEDING_ROOT}[name])
    lab.same(*program, level="fork")
    assert lab.left_out() == ""


def test_a_run_never_leaves_its_namespace(lab, program):
    if lab.bare("unshare", "--uts", "true").status != 0:
        pytest.skip("needs namespaces")
    result = lab.same(*program, level="fork", prefix=["unshare", "--uts"], env={"OUTSIDE": str(os.getpid())})
    assert result.stdout.endswith("False\n")


@pytest.mark.parametrize(
    "arguments", [[""], ["x" * 100_000] * 5, ["\udcff\n", "é=", "--"]], ids=["empty", "huge", "odd"]
)
def test_arguments(lab, program, level, arguments):
    lab.same(*program, *arguments, level=level)


def test_a_limit_on_cpu_time_is_not_spent_on_a_spares_preparation(lab, program, level):
    result = lab.same(*program, level="fork", preexec_fn=soft_limit(resource.RLIMIT_CPU, 100))
    assert ("unusual_caller" in result.reason_ids) == (level == "context")


def test_the_shell_names_the_program_in_underscore(check):
    check("import os; print(os.environ['_'])", prefix=["bash", "-c", '"$@"; exit', "bash"])


def test_the_parent_is_the_caller(lab, check, level):
    source = """
import os
me = os.getpid()
os.wait() if os.fork() else print(os.getppid() == me)
os.path.exists("ask") and print(os.getppid())
"""
    command = check(source)
    lab.write("ask", "")
    lab.wait()
    result = lab.run(*command)
    assert (result.level, result.stdout.split()[::2]) == (level, ["True", str(os.getpid())])
