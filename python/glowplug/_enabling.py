"""What `glowplug enable` puts into an environment, as one line of a .pth file that then calls start().

It runs at every start of that Python, so it imports nothing that is not there already, and leaves no name behind.
Its docstring and comments are left out of that line.
"""

import os
import sys


def read(name: str) -> bytes:
    with open("/proc/self/" + name, "rb", 0) as file:
        return file.read()


def works(glowplug: str, title: str) -> bool:
    # Asked with no command, glowplug only exits, with a status that nothing else is likely to have.
    silence = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
    return os.waitpid(os.posix_spawn(glowplug, [title], os.environ, file_actions=silence), 0)[1] == 42 << 8


def start(glowplug: str, stamp: "tuple[int, int]", title: str, marker: str) -> None:
    if os.environ.get(marker) == "":
        del os.environ[marker]
    words = read("cmdline").split(b"\0")[:-1]
    if sys.argv[0] in ("", "-") or (sys.argv[0] == "-c" and b"import" not in words[-len(sys.argv)]):
        return
    # The variables as they were given, before Python changed the locale.
    variables = dict(entry.split(b"=", 1) for entry in read("environ").split(b"\0") if entry)
    if os.fsencode(marker) in variables or b"GLOWPLUG_PROBE" in variables:
        return
    if variables.get(b"GLOWPLUG_DISABLE", b"").lower() not in (b"", b"0", b"false", b"no", b"off"):
        return
    # glowplug has seen this process already, or a tool is watching it that an exec would shake off.
    maps = read("maps")
    if b"/memfd:glowplug" in maps or b"/probes/" in maps or b"vgpreload" in maps:
        return
    if b"TracerPid:\t0" not in read("status"):
        return
    # A program that is under way may read .pth files too: in site.addsitedir(), in a subinterpreter, or by embedding.
    if sys.flags.no_site or not vars(sys.modules["site"].__spec__).get("_initializing"):
        return
    sys.modules["_signal"].set_wakeup_fd(-1)
    program = os.fsencode(sys.executable)
    if not os.path.samefile(program, "/proc/self/exe") or b"/python" not in os.readlink(b"/proc/self/exe"):
        return
    # A script that was started by its "#!" line keeps its name in `ps`.
    name = read("comm")[:-1]
    for index in 1, 2:
        if os.path.basename(program)[:15] != name == os.path.basename(words[index % len(words)])[:15]:
            program, words = words[index], words[index:]
            break
    status = os.stat(glowplug)
    if (status.st_size, status.st_mtime_ns) == stamp or works(glowplug, title):
        os.execve(glowplug, [os.fsencode(title), b"-", b"\n", program, *words], variables)
