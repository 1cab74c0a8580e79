"""A program for a Python that glowplug does not start itself, and a way to tell whether it was resumed."""

# It prints all that would show how it was started. Only a snapshot has frozen objects.
SHOWS_ITS_START = """
import gc, os, signal, sys
import library
with open("starts", "a") as starts:
    print("resumed" if gc.get_freeze_count() > 1000 else "afresh", file=starts)
print(sys.executable, sys.argv, getattr(sys, "orig_argv", ""), sys.path, list(os.environ.items()))
print(os.listdir("/proc/self/fd"), open("/proc/self/comm").read(), open("/proc/self/cmdline").read())
print([signal.getsignal(number) for number in (2, 3, 13, 17)], signal.pthread_sigmask(signal.SIG_BLOCK, []))
"""


def add_job(lab):
    lab.install("library.py", "VALUE = 1")
    return lab.write("job.py", SHOWS_ITS_START)


def starts(lab):
    """How each run of the job has started since the last call."""
    file = lab.work / "starts"
    found = file.read_text().split() if file.exists() else []
    file.write_text("")
    return found


def check_resumed(lab, *command, jobs=1, report=False, **options):
    """Two runs through glowplug equal a bare one, and the second has resumed each job."""
    expected = lab.bare(*command, **options)
    assert starts(lab) == ["afresh"] * jobs, expected
    lab.same(*command, level=None, expected=expected, **options)
    starts(lab)
    result = lab.same(*command, level=None, expected=expected, report=report, **options)
    assert starts(lab) == ["resumed"] * jobs, result.reason
    return result
