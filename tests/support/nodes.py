"""Other machines, made of namespaces on this one: a cluster's nodes with a shared home, and containers. Needs root."""

import os
import shlex
import subprocess

import pytest

needs_namespaces = pytest.mark.skipif(
    subprocess.run(["unshare", "--uts", "--mount", "--pid", "--fork", "true"], capture_output=True).returncode != 0,
    reason="needs the right to make namespaces",
)
needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
ONE_CORE = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def after(*steps, namespaces=("--uts", "--mount")):
    """A prefix that runs these lines of shell in new namespaces, and then the command."""
    return ["unshare", *namespaces, "sh", "-ec", "; ".join([*steps, 'exec "$@"']), "sh"]


def rename_host(name):
    return f"hostname {name}"


def bind(source, target):
    return f"mount --bind {shlex.quote(str(source))} {shlex.quote(str(target))}"


def without_driver():
    """A prefix under which no libcuda can be found, as while an image is built."""
    listing = subprocess.check_output(["ldconfig", "-p"], text=True).splitlines()
    paths = [line.split()[-1] for line in listing if "libcuda.so.1 " in line]
    paths += [f"{folder}/libcuda.so.1" for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    libraries = {os.path.realpath(path) for path in paths if os.path.exists(path)}
    return after(*(bind("/dev/null", library) for library in libraries), namespaces=("--mount",))


def node(disk):
    """A prefix for the node that has `disk` for its /var/tmp, and is named after it."""
    disk.mkdir(exist_ok=True)
    return after(rename_host(disk.name), bind(disk, "/var/tmp"))


def container(*mounts, user=AS_NOBODY):
    """A prefix that makes a command process 1, on a read-only filesystem with an empty /tmp of its own."""
    read_only = [
        f"mount -o remount,bind,ro {shlex.quote(str(target))}" for target in ("/", *(each for _, each in mounts))
    ]
    steps = [
        rename_host("container"),
        *(bind(*each) for each in mounts),
        *read_only,
        "mount -t tmpfs none /tmp",
        'cd "$PWD"',
    ]
    return [*after(*steps, namespaces=("--uts", "--mount", "--ipc", "--pid", "--fork", "--mount-proc")), *user]
