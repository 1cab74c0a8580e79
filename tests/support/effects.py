"""Programs made up of effects, imports and failing guards, in any order."""

import ctypes
import random
import shutil
import socket
import subprocess

from support.lab import PYTHON, differences, native_module

NATIVE_EFFECTS = """
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
int append(void) { FILE* file = fopen("out/native", "a"); fputs("x", file); return fclose(file); }
int folder(void) { return mkdir("out/folder", 0700); }
int move(void) { return rename("scratch/before", "scratch/after"); }
int delete(void) { return unlink("scratch/doomed"); }
int transmit(int fd) { return send(fd, "n", 1, 0); }
int store(void) { return ++*(char*)mmap(0, 1, PROT_WRITE, MAP_SHARED, open("scratch/counter", O_RDWR), 0); }
int post(int queue) { struct { long kind; char text; } message = {1, 'x'}; return msgsnd(queue, &message, 1, 0); }
int say(void) { puts("from C"); return fflush(stdout); }
int create_queue(void) { return msgget(IPC_PRIVATE, 0600); }
int drain(int queue) {
  struct msqid_ds state;
  msgctl(queue, IPC_STAT, &state);
  msgctl(queue, IPC_RMID, 0);
  return state.msg_qnum;
}
"""
EFFECTS = [
    "print('flushed', flush=True)",
    "print('buffered')",
    "print('error', file=sys.stderr)",
    "open('out/python', 'a').write('x')",
    "os.mkfifo('out/fifo')",
    "os.symlink('nowhere', 'out/link')",
    "print(sys.stdin.readline())",
    "print(os.read(0, 2))",
    "os.write(peer, b'w')",
    "socket.socket(fileno=os.dup(peer)).send(b's')",
    "os.system('echo x >> out/shell')",
    "subprocess.run(['sh', '-c', 'echo x >> out/child'])",
    "os.wait() if os.fork() else (open('out/fork', 'a').write('x'), os._exit(0))",
    "thread = threading.Thread(target=lambda: open('out/thread', 'a').write('x')); thread.start(); thread.join()",
    *(f"print(c.{name}())" for name in ("append", "folder", "move", "delete", "store", "say")),
    "c.transmit(peer)",
    "c.post(queue)",
]
# Each is followed, sooner or later, by the import that it concerns.
HAZARDS = [
    ("os.environ['PURE_SETTING'] = choice", "import pure; print(pure.VALUE)"),
    ("os.environ['NATIVE_SETTING'] = choice", "import native; print(native.VALUE)"),
    ("sys.path.insert(0, choice)", "import shadowed; print(shadowed.VALUE)"),
    ("os.chdir('.'); sys.argv.append(choice)", "import arguments; print(arguments.VALUE)"),
]
OPENING = """
import ctypes, os, socket, subprocess, sys, threading
c, choice = ctypes.CDLL('./effects.so'), open('choice').read()
peer, queue = int(os.environ['PEER']), int(os.environ['QUEUE'])
"""


def make_program(seed):
    chance = random.Random(seed)
    lines = [EFFECTS[seed % len(EFFECTS)]]
    for change, use in chance.sample(HAZARDS, chance.randint(1, 2)):
        first = chance.randint(0, len(lines))
        lines.insert(first, change)
        lines.insert(chance.randint(max(first + 1, 2), len(lines)) if len(lines) > 1 else 2, use)
    for effect in chance.sample([each for each in EFFECTS if each not in lines], chance.randint(0, 3)):
        lines.insert(chance.randint(0, len(lines)), effect)
    return OPENING + "\n".join(lines)


def all_effects(lab, start):
    scratch, native = lab.work / "scratch", ctypes.CDLL(lab.work / "effects.so")
    shutil.rmtree(scratch, ignore_errors=True)
    for name in "before", "doomed", "counter":
        lab.write(name, "\0", scratch)
    ours, theirs = socket.socketpair()
    queue = native.create_queue()
    with ours, theirs:
        variables = {"PEER": str(theirs.fileno()), "QUEUE": str(queue)}
        result = start(PYTHON, "main.py", env=variables, pass_fds=[theirs.fileno()], input="one\ntwo\n")
        theirs.send(b".")
        return result, ours.recv(99), native.drain(queue), {path.name: path.read_bytes() for path in scratch.iterdir()}


def check_program(lab, seed):
    """Runs it twice with each of two choices. Each run must do what a bare one does. Returns their levels."""
    subprocess.run(
        ["gcc", "-xc", "-", "-shared", "-fPIC", "-o", lab.work / "effects.so"],
        input=NATIVE_EFFECTS,
        text=True,
        check=True,
    )
    lab.install("pure.py", "import os; VALUE = os.environ.get('PURE_SETTING')")
    lab.install("native/__init__.py", "import os; VALUE = os.environ.get('NATIVE_SETTING')\nfrom native import _queue")
    shutil.copy(native_module(), lab.site / "native/_queue.so")
    lab.install("shadowed.py", "VALUE = 'installed'")
    lab.write("second/shadowed.py", "VALUE = 'mine'")
    lab.install("arguments.py", "import sys; VALUE = sys.argv[1:]")
    program = lab.write("main.py", make_program(seed)).read_text()
    levels = []
    for choice in "first", "first", "second", "second":
        if not (lab.work / "choice").exists() or (lab.work / "choice").read_text() != choice:
            lab.write("choice", choice)
            expected = all_effects(lab, lab.bare)
        lab.wait()
        found = all_effects(lab, lab.run)
        assert found == expected, f"{program}\n{differences(expected[0], found[0])}\n{expected[1:]}\n{found[1:]}"
        levels.append(found[0].level)
    assert "fork" in levels, program
    return levels
