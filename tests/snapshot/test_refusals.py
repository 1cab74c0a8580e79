"""What cannot be saved or resumed is refused with a reason, and the process goes on."""

import errno
import os
import shutil
import tempfile

import pytest

FAILED = 2


def assert_not_saved(done, why):
    assert done.returncode == FAILED
    assert done.stderr.startswith(f"not saved: {why}")


def assert_refused(done, why):
    assert (done.stdout, done.returncode) == ("bare\n", 0)
    assert done.stderr.startswith(f"not resumed: {why}")


@pytest.fixture
def data(engine, program):
    """A file that the snapshot maps."""
    path = engine.folder / "data"
    path.write_bytes(b"x" * 4096 * 100)
    os.utime(path, ns=(0, 1_000_500_000_000))
    engine.save(program, engine.snapshot, "file", path)
    return path


@pytest.mark.parametrize(
    ("case", "why"),
    [
        ("shared", "the process has writable memory that it shares"),
        ("crash", "the process that was writing"),
        ("rewritten anonymous", "the sandbox has rewritten code that the process made"),
    ],
)
def test_a_process_that_cannot_be_saved_leaves_no_snapshot(engine, program, case, why):
    assert_not_saved(engine.run([program, engine.snapshot, *case.split()]), why)
    assert_refused(engine.resume(program), "the file is not a snapshot")


def test_a_limit_on_file_size_kills_nobody(engine, program):
    done = engine.run([program, engine.snapshot, "heap"], before=["prlimit", "--fsize=100000"])
    assert_not_saved(done, f"the snapshot could not be written ({errno.EFBIG})")
    assert_refused(engine.resume(program), "the file is not a snapshot")


def test_a_full_disk(engine, program, own_mounts):
    done = engine.run([program, "disk/file", "heap"], before=own_mounts("mkdir disk; mount -t tmpfs -o size=1m x disk"))
    assert_not_saved(done, f"the snapshot could not be written ({errno.ENOSPC})")


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda whole: whole[:-1], "the snapshot is cut short"),
        (lambda whole: whole[:20], "the snapshot is damaged"),
        (lambda whole: whole[:16] + b"\x7f" + whole[17:], "the snapshot is of another version"),
        (lambda whole: whole[:23] + b"\x7f" + whole[24:], "the snapshot is damaged"),
        (lambda whole: whole[:600] + bytes([whole[600] ^ 1]) + whole[601:], "the snapshot is damaged"),
    ],
)
def test_a_damaged_snapshot(engine, program, data, damage, why):
    engine.snapshot.write_bytes(damage(engine.snapshot.read_bytes()))
    assert_refused(engine.resume(program), why)


def test_more_may_follow_the_memory(engine, program, data):
    engine.snapshot.write_bytes(engine.snapshot.read_bytes() + b"manifest")
    assert engine.resume(program).stdout == "resumed\n"


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda path: os.utime(path, ns=(0, 1_000_500_000_001)), "has changed (0)"),
        (lambda path: os.utime(path, (0, 1001)), "has changed (0)"),
        (lambda path: (os.truncate(path, 5), os.utime(path, ns=(0, 1_000_500_000_000))), "has changed (0)"),
        (os.unlink, f"could not be opened ({errno.ENOENT})"),
    ],
)
def test_a_changed_file_is_named(engine, program, data, change, why):
    change(data)
    assert_refused(engine.resume(program), f"a mapped file {why} {data}")


def test_a_copy_whose_time_lost_its_fraction_is_the_same_file(engine, program, data):
    shutil.copy(data, f"{data}.new")
    os.replace(f"{data}.new", data)
    os.utime(data, (0, 1000))
    assert engine.resume(program).stdout == "resumed\n"


def test_a_library_on_a_noexec_mount(engine, built, program, own_mounts):
    shutil.copy(built / "first.so", engine.folder)
    engine.save(program, engine.snapshot, "renumbered")
    done = engine.resume(program, before=own_mounts("mount -o bind,noexec first.so first.so"))
    assert_refused(done, "a library is on a mount that forbids executing")


def test_a_snapshot_on_a_noexec_mount_serves_even_with_code_in_it(engine, program, own_mounts):
    with tempfile.TemporaryFile(dir=engine.folder) as nameless:
        nameless.write(engine.harness.read_bytes())
        nameless.flush()
        variables = {"LD_PRELOAD": f"/proc/self/fd/{nameless.fileno()}"}
        engine.save(program, engine.snapshot, "heap", variables=variables, pass_fds=[nameless.fileno()])
    done = engine.resume(program, before=own_mounts("mount -o bind,noexec snapshot snapshot"))
    assert (done.stdout, done.stderr) == ("resumed\n", "")


@pytest.mark.parametrize(
    ("case", "limit", "why"),
    [
        ("reservations 4", f"--as={1 << 30}", f"the kernel refused a mapping ({errno.ENOMEM})"),
        ("heap", "--nofile=4", f"/proc/self/maps could not be read ({errno.EMFILE})"),
    ],
)
def test_a_limit(engine, program, case, limit, why):
    engine.save(program, engine.snapshot, *case.split())
    assert_refused(engine.resume(program, before=["prlimit", limit]), why)


def test_a_saved_stack_past_the_new_limit(engine, program):
    engine.save(program, engine.snapshot, "heap", variables={f"LONG{number}": "x" * 100000 for number in range(4)})
    assert_refused(engine.resume(program, before=["prlimit", "--stack=300000"]), "the saved stack is larger")


def test_one_spare_descriptor_is_enough(engine, program, data):
    assert engine.resume(program, before=["prlimit", "--nofile=5"]).stdout == "resumed\n"
