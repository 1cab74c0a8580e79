"""Files that a program leaves open are as whole as they are bare, however they are held and however it ends."""

import itertools
import subprocess

import pytest

from support.lab import PYTHON
from support.machine import environment

# How `writer` is made and filled, and how what it wrote is read back.
WRITERS = {
    "h5py": (
        "import h5py\nwriter = h5py.File('out/data', 'w')\nwriter['x'] = list(range(1000))",
        "import h5py\nprint(h5py.File('out/data')['x'][:].sum())",
    ),
    "netCDF4": (
        "import netCDF4\nwriter = netCDF4.Dataset('out/data', 'w')\nwriter.createDimension('n', None)\n"
        "writer.createVariable('x', 'i4', ('n',))[:] = range(1000)",
        "import netCDF4\nprint(netCDF4.Dataset('out/data')['x'][:].sum())",
    ),
    "PyTables": (
        "import tables\nwriter = tables.open_file('out/data', 'w')\nwriter.create_array('/', 'x', list(range(1000)))",
        "import tables\nwith tables.open_file('out/data') as file: print(sum(file.root.x.read()))",
    ),
    "pyarrow": (
        "import pyarrow as a, pyarrow.parquet as q\ntable = a.table({'x': range(1000)})\n"
        "writer = q.ParquetWriter('out/data', table.schema)\nwriter.write_table(table)",
        "import pyarrow.parquet as q\nprint(sum(q.ParquetFile('out/data').read()['x'].to_pylist()))",
    ),
    "sqlite3": (
        "import sqlite3\nwriter = sqlite3.connect('out/data', isolation_level=None)\nwriter.execute('pragma journal_mode=wal')\n"
        "writer.execute('create table t as select 499500 as x')",
        "import os, sqlite3\nprint(sorted(os.listdir('out')), sqlite3.connect('out/data').execute('select x from t').fetchone()[0])",
    ),
    "lmdb": (
        "import lmdb\nwriter = lmdb.open('out/data', subdir=False, writemap=True, map_async=True)\n"
        "with writer.begin(write=True) as change: change.put(b'x', b'499500')",
        "import lmdb\nprint(lmdb.open('out/data', subdir=False).begin().get(b'x').decode())",
    ),
    "zarr": (
        "import zarr\nwriter = zarr.storage.ZipStore('out/data', mode='w')\n"
        "zarr.create_array(writer, shape=1000, dtype='i4')[:] = range(1000)",
        "import zarr\nprint(zarr.open_array(zarr.storage.ZipStore('out/data'), mode='r')[:].sum())",
    ),
    "TensorBoard": (
        "from tensorboard.summary.writer.record_writer import RecordWriter\n"
        "writer = RecordWriter(open('out/data', 'wb'))\nwriter.write(b'499500')",
        "print(open('out/data', 'rb').read()[12:18].decode())",
    ),
    "zipfile": (
        "import zipfile\nwriter = zipfile.ZipFile('out/data', 'w')\nwriter.writestr('x', '499500')",
        "import zipfile\nprint(zipfile.ZipFile('out/data').read('x').decode())",
    ),
}
HOLDERS = {
    "global": "",
    "daemon thread": "import threading, time\nthreading.Thread(target=lambda: time.sleep(99), daemon=True).start()",
    "logging handler": "import logging\nhandler = logging.NullHandler()\nhandler.writer = writer\nlogging.root.addHandler(handler)",
    "class": "import abc\nclass Results(abc.ABC): kept = writer\nabc.kept = Results",
    "installed module that keeps __main__": "import keeps_main\ndef function(): pass",
    "cycle": "ring = [writer]\nring.append(ring)\ndel writer, ring",
}
ENDINGS = {"return": "", "exit": "raise SystemExit(3)", "exception": "1 / 0", "interrupt": "raise KeyboardInterrupt"}


def compare(lab, name, ways):
    python = environment("writers") / "bin/python"
    write, read = WRITERS[name]
    lab.install("keeps_main.py", "import __main__\ndef function(): pass")

    def read_back():
        done = subprocess.run([python, "-c", read], capture_output=True, text=True, **lab.options())
        return done.returncode, done.stdout

    whole = 0
    for number, (holder, ending) in enumerate(ways):
        lab.write("main.py", "\n".join([write, HOLDERS[holder], ENDINGS[ending]]))
        if "keeps_main" in HOLDERS[holder]:
            lab.run(python, "main.py")
        bare, expected = lab.bare(python, "main.py"), read_back()
        whole += "499500" in expected[1]
        if number == 0:
            lab.run(python, "main.py")
        lab.wait()
        ours = lab.run(python, "main.py")
        assert (ours.status, ours.stdout, ours.stderr, read_back()) == (
            bare.status,
            bare.stdout,
            bare.stderr,
            expected,
        ), (holder, ending)
        assert ours.level == "fork", ours.reason
    assert whole > 0


@pytest.mark.parametrize("name", WRITERS)
def test_each_way_of_being_held(lab, name):
    compare(lab, name, zip(HOLDERS, itertools.cycle(ENDINGS)))


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_each_way_of_being_held_with_each_way_of_ending(lab, name):
    compare(lab, name, itertools.product(HOLDERS, ENDINGS))


STATIC_STREAM = """
#include <fstream>
extern "C" void say() { static std::ofstream log("out/log"); log << "said"; }
"""


def test_a_static_stream_and_coverage_counters_of_a_preloaded_library(lab):
    source, library = lab.write("counted.cpp", STATIC_STREAM, lab.folder), lab.site / "counted.so"
    subprocess.run(["g++", "--coverage", "-shared", "-fPIC", source, "-o", library], cwd=lab.folder, check=True)
    lab.install("counted_library.py", f"import ctypes\nsay = ctypes.CDLL({str(library)!r}).say")
    lab.env.update(GCOV_PREFIX="out", GCOV_PREFIX_STRIP="99")
    result = lab.check("import counted_library\ncounted_library.say()\n" + HOLDERS["daemon thread"])
    assert result.files["log"][0] == b"said"
    assert any(name.endswith(".gcda") for name in result.files)


@pytest.mark.parametrize("folder", ["archive-v2", "my-site-packages", "lib/python3.12"])
def test_a_project_with_a_name_like_an_install_is_never_run_ahead(lab, folder):
    lab.write(f"{folder}/helper.py", f"open({str(lab.folder / 'marker')!r}, 'a').write('x')")
    lab.cold_then_hot(PYTHON, lab.write(f"{folder}/main.py", "import helper"))
    lab.wait()
    assert (lab.folder / "marker").read_text() == "xxx"
