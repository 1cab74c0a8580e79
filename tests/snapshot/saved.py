"""python saved.py SNAPSHOT CODE runs the code and saves itself. Resumed, it runs the code in its new last argument."""

import ctypes
import os
import sys

harness = ctypes.PyDLL(None)
harness.harness_argument.restype = ctypes.c_char_p
SAVED, RESUMED, FAILED = range(3)


def save(path):
    ctypes.pythonapi.PyOS_BeforeFork()
    outcome = harness.harness_save(os.fsencode(path))
    if outcome != RESUMED:
        os._exit(outcome)
    ctypes.pythonapi.PyOS_AfterFork_Child()
    harness.harness_unblock()
    exec(harness.harness_argument(2), globals())
    sys.stdout.flush()
    harness.exit(0)  # so that OpenMP removes its file from /dev/shm


exec(sys.argv[2])
save(sys.argv[1])
