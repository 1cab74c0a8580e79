"""A user's account with a Python environment in it, in which a cause of slow starts can be staged."""

import functools
import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

from support.faulty_driver import faulty_driver
from support.machine import environment
from support.tracing import build_stand_in

KERNEL = '__global__ void fill(float* x) { *x = 1; }\nextern "C" void launch(float* x) { fill<<<1, 1>>>(x); }\n'


@functools.lru_cache(maxsize=None)
def nvcc():
    return shutil.which("nvcc") or environment("inspect") / "bin/nvcc"


def build_kernel(output, *flags, variables=None, source=KERNEL):
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    source_file = Path(f"{output}.cu")
    source_file.write_text(source)
    command = [nvcc(), "-ccbin", shutil.which("g++"), "-shared", "-Xcompiler", "-fPIC", source_file, "-o", output]
    subprocess.run([*command, *flags], check=True, env=variables)
    return Path(output)


def build_library(output, *flags, source=""):
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", output, f"-Wl,-soname,{Path(output).name}"]
    subprocess.run([*command, "-Wl,--no-as-needed", *flags], input=source, text=True, check=True)
    return Path(output)


def install_torch(site, version="2.5.1", cuda="13.0", needs=(), requires=()):
    """The outline of a torch wheel, whose `_C` needs these libraries. Importing it is an error."""
    folder = site / "torch"
    (folder / "lib").mkdir(parents=True, exist_ok=True)
    (folder / "__init__.py").write_text("raise SystemExit('torch was imported')\n")
    (folder / "version.py").write_text(f"__version__ = {version!r}\ncuda = {cuda!r}\n")
    for number in range(8):
        (folder / f"module{number}.py").write_text("pass\n")
    links = [f"-l:{Path(shutil.copy(library, folder / 'lib')).name}" for library in needs]
    build_library(folder / "_C.abi3.so", f"-L{folder}/lib", *links, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/lib")
    record = install_record(site, "torch", version, requires)
    (record / "RECORD").write_text("".join(f"{path},,\n" for path in [*folder.rglob("*.*"), *record.iterdir()]))
    return folder


def install_record(site, name, version, requires=()):
    record = site / f"{name.replace('-', '_')}-{version}.dist-info"
    record.mkdir()
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    (record / "METADATA").write_text("\n".join(lines + [f"Requires-Dist: {each}" for each in requires]) + "\n")
    return record


class Report(dict):
    @property
    def causes(self):
        """The ids of errors and warnings, in order."""
        return [finding["id"] for finding in self["findings"] if finding["severity"] != "note"]

    @property
    def skipped(self):
        return {each["id"]: each["why"] for each in self["skipped"]}

    def finding(self, name):
        return next((finding for finding in self["findings"] if finding["id"] == name), None)


class Account:
    def __init__(self, glowplug, folder):
        self.glowplug = glowplug
        self.folder = folder
        self.home = folder / "it's $home"  # fixes must survive any name
        self.work = self.home / "work"
        self.work.mkdir(parents=True)
        self.prefix = self.home / "env"
        venv.create(self.prefix, symlinks=True)
        self.site = next(self.prefix.glob("lib/python*/site-packages"))
        self.user_site = self.home / ".local" / self.site.relative_to(self.prefix)
        self.launcher = []
        self.options = []  # for every call of doctor
        self.variables = {
            "HOME": str(self.home),
            "GLOWPLUG_HOME": str(folder / "state"),
            "PATH": f"{self.prefix}/bin:{Path(glowplug).parent}:/usr/bin:/bin:/usr/sbin",
        }
        # A new conda environment has outdated bytecode until its first use.
        self.run("python", "-c", "import functools", check=True)

    def add_driver(self, **settings):
        self.variables.update(faulty_driver(self.folder / "machine", **settings))

    def add_compiling_driver(self):
        """An H100 that compiles PTX for STAND_IN_JIT_S seconds, and keeps it only in CUDA_CACHE_PATH."""
        self.add_driver(capability=90)
        folder = build_stand_in(self.folder / "stand_in").parent / "driver"
        self.variables["LD_LIBRARY_PATH"] = f"{folder}:{self.variables['LD_LIBRARY_PATH']}"
        self.variables["STAND_IN_CONTEXT_S"] = "0.01"

    def use_real_driver(self):
        inherited = {name: value for name, value in os.environ.items() if name.startswith(("LD_", "NVIDIA_"))}
        self.variables.update(inherited)

    def use_own_python(self):
        """The interpreter that runs the tests, with its real torch."""
        self.variables["PATH"] = f"{Path(sys.executable).parent}:{self.variables['PATH']}"

    def add_pip(self):
        import pip

        (self.site / "pip").symlink_to(Path(pip.__file__).parent)

    def allow_user_site(self):
        """As in a conda environment. A virtual one would get its base's packages along with the user site."""
        line = f"import site; site.ENABLE_USER_SITE = True; site.USER_SITE = {str(self.user_site)!r}"
        line += "; import sys, os; os.getenv('PYTHONNOUSERSITE') or sys.path.insert(1, site.USER_SITE)\n"
        (self.site / "user.pth").write_text(line)

    def mount_privately(self, script, *arguments):
        """From now on, each command runs in a mount namespace that `script` has set up."""
        shift = f'shift {len(arguments)} && exec "$@"'
        self.launcher = ["unshare", "--map-root-user", "--mount", "sh", "-c", f"{script} && {shift}", "sh", *arguments]

    def run(self, *command, **options):
        options = {"env": self.variables, "cwd": self.work, "capture_output": True, "text": True, **options}
        return subprocess.run([*self.launcher, *command], timeout=300, **options)

    def doctor(self, *arguments):
        done = self.run(self.glowplug, "doctor", "--json", *self.options, *arguments)
        print(done.stdout, done.stderr)
        assert done.returncode in (0, 1), done.stderr
        report = Report(json.loads(done.stdout))
        assert done.returncode == bool(report.causes)
        return report

    def paste(self, fix):
        """Run a fix in a shell, and keep the variables that it leaves."""
        done = self.run("sh", "-ec", f"{{\n{fix}\n}} >&2\nenv -0")
        assert done.returncode == 0, f"{fix}\n{done.stderr}"
        self.variables = dict(entry.split("=", 1) for entry in done.stdout.split("\0") if entry)

    def cure(self, name, *arguments):
        """Check that `name` is the first finding and that its fix removes it. Returns the finding."""
        finding = self.doctor(*arguments)["findings"][0]
        assert finding["id"] == name, finding
        self.paste(finding["fix"])
        after = self.doctor(*arguments)
        assert name in after["passed"], after.finding(name) or after.skipped[name]
        return finding
