"""A Python that a program under glowplug starts is prepared too, and is still that program's own child."""

import pytest

from support.descendants import add_job, check_resumed, starts
from support.lab import PYTHON

WAYS = {
    "subprocess": "subprocess.run(job)",
    "posix_spawn": "os.waitpid(os.posix_spawn(job[0], job, {**os.environ, 'OWN': '1'}), 0)",
    "posix_spawnp": "os.waitpid(os.posix_spawnp('env', ['env', *job], os.environ), 0)",
    "exec": "os.execv(job[0], job)",
    "system": "print(os.system(shlex.join(job) + '; exit 3'))",
    "script": "subprocess.run(['./tool', 'a b'])",
}


@pytest.fixture
def lab(lab):
    lab.write("tool", f"#!{PYTHON} -u\n{add_job(lab).read_text()}")
    return lab


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_start_one(lab, way):
    lab.write("main.py", f"import os, shlex, subprocess, sys\njob = [sys.executable, 'job.py', '']\n{WAYS[way]}")
    assert check_resumed(lab, PYTHON, "main.py").status == 0


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_multiprocessing(lab, method):
    lab.write(
        "main.py",
        f"""
        import concurrent.futures, gc, multiprocessing, os
        import library
        def work():
            with open("starts", "a") as starts:
                print("resumed" if gc.get_freeze_count() > 1000 else "afresh", file=starts)
            return library.VALUE, bytes(multiprocessing.current_process().authkey), dict(os.environ)
        if __name__ == "__main__":
            with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("{method}")) as pool:
                value, key, variables = pool.submit(work).result()
            print(value, key == multiprocessing.current_process().authkey, variables)
        """,
    )
    assert check_resumed(lab, PYTHON, "main.py").stdout.startswith("1 True")


def test_forks_that_each_import_a_library_leave_nothing_late(lab):
    lab.install("part.py", "VALUE = 1")
    lab.install("library.py", "import part\npart.VALUE = 2")
    lab.install("user.py", "import part\nVALUE = part.VALUE")
    source = """
        import os, sys
        for last in False, True:
            if os.fork() == 0:
                sys.path.append(str(last))
                import library
                if last:
                    import user
                sys.exit()
            os.wait()
        """
    lab.check(source)
    assert lab.left_out() == ""


def test_the_parent_has_its_id_descriptors_signals_and_errors(lab):
    lab.write("child.py", "import job, os, sys\nos.write(int(sys.argv[1]), b'%d' % os.getpid())\nsys.stdin.read()")
    lab.write("orphan", "#!/nowhere/python\n")
    lab.write(
        "main.py",
        """
        import os, subprocess, sys
        ours, theirs = os.pipe()
        command = [sys.executable, "child.py", str(theirs)]
        child = subprocess.Popen(command, pass_fds=[theirs], stdin=-1, stdout=subprocess.DEVNULL)
        print(int(os.read(ours, 20)) == child.pid)
        child.terminate()
        print(child.wait())
        for attempt in os.wait, lambda: subprocess.run("./orphan"), lambda: subprocess.run("./child.py"):
            try:
                attempt()
            except OSError as error:
                print(error.errno)
        print(os.system("kill -INT $PPID; kill -QUIT $$"), os.system("exec nothing 2> /dev/null"))
        """,
    )
    assert check_resumed(lab, PYTHON, "main.py").stdout.split()[:5] == ["True", "-15", "10", "2", "13"]


def test_trials_share_one_snapshot_and_gain_within_the_first_sweep(lab):
    lab.write(
        "sweep.py",
        """
        import subprocess, sys, time
        if sys.argv[1:]:
            import job
        else:
            for trial in range(500):
                subprocess.run([sys.executable, __file__, f"--name=trial{trial}"], check=True)
                if open("starts").read().endswith("resumed\\n" * 3):
                    break
        """,
    )
    assert lab.run(PYTHON, "sweep.py").status == 0
    assert starts(lab)[-3:] == ["resumed"] * 3
    assert len([each for each in lab.prepared() if "library" in each["imports"]]) == 1
    assert len(list((lab.home / "cache/history").iterdir())) == 3  # the driver, its trials and the tally


def test_a_helper_gets_no_snapshot_but_its_own_child_does(lab):
    helper = "import os, sys; os.system(sys.executable + ' job.py')"
    lab.write("main.py", f"import os, sys\nos.execv(sys.executable, [sys.executable, '-c', {helper!r}])")
    check_resumed(lab, PYTHON, "main.py")
    assert len(lab.prepared()) == 2


def test_a_child_may_opt_out(lab):
    lab.write("main.py", "import os, sys\nos.system(f'GLOWPLUG_DISABLE=1 {sys.executable} job.py')")
    lab.cold_then_hot(PYTHON, "main.py")
    assert starts(lab) == ["afresh"] * 3


@pytest.mark.slow
def test_pytest_with_workers(lab):
    lab.write("test_it.py", "import job\ndef test_one(): pass\ndef test_two(): assert 0")
    command = [PYTHON, "-m", "pytest", "-q", "-n", "2", "-p", "no:cacheprovider", "-p", "xdist"]
    lab.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for _ in range(2):
        starts(lab)
        lab.wait()
        assert "1 failed, 1 passed" in lab.run(*command).stdout
    assert starts(lab) == ["resumed"] * 2
