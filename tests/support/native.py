import subprocess

from support.lab import PYTHON

EXTENSION = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME"};
PyMODINIT_FUNC PyInit_NAME() { PyObject* module = PyModule_Create(&definition); BODY; return module; }
"""


def compile_library(path, source, *flags, compiler=("gcc", "-xc")):
    path.parent.mkdir(exist_ok=True)
    subprocess.run([*compiler, "-", "-shared", "-fPIC", "-o", path, *flags], input=source, text=True, check=True)
    return str(path)


def install_extension(lab, name, body="", before="", flags=(), python=PYTHON, **options):
    """`body` runs as it is imported, and has its `module`."""
    headers = lab.bare(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout.strip()
    source = before + EXTENSION.replace("NAME", name.rpartition("/")[2]).replace("BODY", body)
    compile_library(lab.site / f"{name}.so", source, f"-I{headers}", *flags, **options)
