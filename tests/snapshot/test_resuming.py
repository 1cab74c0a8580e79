"""What a resumed process is like. The checks themselves are in program.c."""

import ctypes
import os
import shutil
import subprocess

import pytest

CASES = ["heap", "realloc", "discarding", "growing", "reservations 4", "stack 7", "rounding", "clocks", "thread"]


def assert_resumed(done):
    assert (done.stdout, done.stderr, done.returncode) == ("resumed\n", "", 0)


@pytest.mark.parametrize("kind", ["movable", "fixed"])
@pytest.mark.parametrize("case", [*CASES, "reservations 4096", "marks", "guards", "cpu", "rewritten"])
def test_case(engine, built, kind, case):
    engine.save(built / kind, engine.snapshot, *case.split())
    assert engine.snapshot.stat().st_size < 5 << 20
    assert_resumed(engine.resume(built / kind))


@pytest.mark.parametrize("case", CASES)
def test_without_address_randomization(engine, program, fixed_addresses, case):
    engine.save(program, engine.snapshot, *case.split(), before=fixed_addresses)
    assert_resumed(engine.resume(program, before=fixed_addresses, variables={"OVER_THE_SAVED_FRAMES": "x" * 50000}))
    assert_resumed(engine.resume(program))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["movable", "fixed"])
@pytest.mark.parametrize("case", CASES)
def test_between_kernels(engine, built, gvisor, savers, kind, case):
    for saving in savers:
        engine.save(built / kind, engine.snapshot, *case.split(), before=saving)
        assert_resumed(engine.resume(built / kind, before=gvisor))
    assert_resumed(engine.resume(built / kind))


def test_a_sandbox_without_the_highest_addresses_refuses_what_was_saved_outside(engine, program, gvisor, savers):
    if [] in savers:
        pytest.skip("needs a runsc from 2023 or later")
    engine.save(program, engine.snapshot, "heap")
    assert "not resumed" in engine.resume(program, before=gvisor).stderr


@pytest.mark.parametrize("is_randomized", [True, False])
def test_arguments_environment_and_descriptors_are_the_new_ones(engine, program, fixed_addresses, is_randomized):
    before = [] if is_randomized else fixed_addresses
    engine.save(program, engine.snapshot, "start", variables={"OLD": "1"}, before=before)
    variables = {"NEW": "value", "LD_PRELOAD": str(engine.harness), "RESUME": str(engine.snapshot)}
    launch = f"import os; os.execve({str(program)!r}, ['/new/name'], {variables!r})"
    assert_resumed(subprocess.run([*before, "python3", "-Sc", launch], capture_output=True, text=True))


def test_signal_handlers_come_back_unless_the_new_process_ignores_the_signal(engine, program):
    engine.save(program, engine.snapshot, "signals")
    assert_resumed(engine.resume(program, before=["env", "--default-signal", "--ignore-signal=HUP"]))


@pytest.mark.parametrize("limit", [str(300 << 20), "unlimited"])
def test_the_stack_grows_to_the_new_limit(engine, program, limit):
    engine.save(program, engine.snapshot, "stack", "140")
    assert_resumed(engine.resume(program, before=["prlimit", f"--stack={limit}"]))


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "arc4random"), reason="needs glibc 2.36")
def test_random_numbers_do_not_repeat(engine, program, fixed_addresses):
    engine.save(program, engine.snapshot, "random", before=fixed_addresses)
    outputs = {engine.resume(program, before=before).stdout for before in ([], [], fixed_addresses, fixed_addresses)}
    assert len(outputs) == 4
    assert all(output.endswith("resumed\n") for output in outputs)


def test_nothing_below_the_stack_pointer_is_saved(engine, program):
    engine.save(program, engine.snapshot, "secret")
    assert b"abcdefgh" * 4 not in engine.snapshot.read_bytes()


@pytest.mark.parametrize("name", [b"a b", b"a\nb", b"a\\012b", b"\xff\xfe", b"a (deleted)"])
def test_unchanged_pages_come_from_their_file(engine, program, name):
    path = engine.folder / os.fsdecode(name)
    path.write_bytes(b"x" * 4096 * 100)
    engine.save(program, engine.snapshot, "file", path)
    assert engine.snapshot.read_bytes().count(b"x" * 4096) < 5
    assert_resumed(engine.resume(program))


def test_a_deleted_file_is_copied_in(engine, program):
    (engine.folder / "data").write_bytes(b"x" * 4096 * 100)
    engine.save(program, engine.snapshot, "deleted", "data")
    assert_resumed(engine.resume(program))


def test_the_loader_tells_libraries_apart_after_they_were_copied(engine, built, program):
    first, second = engine.folder / "first.so", engine.folder / "second.so"
    shutil.copy(built / "first.so", first)
    engine.save(program, engine.snapshot, "renumbered")
    first.rename(second)
    shutil.copy2(second, first)
    second.write_bytes((built / "second.so").read_bytes())
    assert_resumed(engine.resume(program))


def test_the_loader_looks_in_a_folder_that_has_appeared(engine, built, program):
    variables = {"LD_LIBRARY_PATH": engine.folder / "driver"}
    engine.save(program, engine.snapshot, "appeared", variables=variables)
    (engine.folder / "driver").mkdir()
    shutil.copy(built / "first.so", engine.folder / "driver")
    assert_resumed(engine.resume(program, variables=variables))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_gdb_finds_the_program_and_its_libraries_in_a_resumed_process(engine, program):
    engine.save(program, engine.snapshot, "stop")
    variables = {"LD_PRELOAD": engine.harness, "RESUME": engine.snapshot}
    with subprocess.Popen([program], env=variables) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        seen = subprocess.getoutput(f"gdb -batch -nx -ex backtrace -ex 'info sharedlibrary' -p {process.pid}")
        process.kill()
    assert " in main ()" in seen
    assert "libc.so.6" in seen
