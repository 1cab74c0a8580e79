"""Projects in the styles that people use, and ordinary changes to them. HEAVY stands for the library that they use."""

import ast
from dataclasses import dataclass, field, replace

from support.machine import REPOSITORY

REPORT = """
    import os
    print(HEAVY.__name__, float(HEAVY.ones(3).sum()), os.environ.get("OMP_NUM_THREADS"))
    print(getattr(HEAVY, "get_num_threads", int)(), file=open("out/result", "a"))
    # END
"""
PROJECTS = {
    "script": """# TOP
import argparse
import json
import os
config = json.load(open("config.json"))
os.environ.update(config["env"])
import HEAVY
import helper
# IMPORTS
def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", default=0.1)
    print(parser.parse_known_args())""",
    "dotenv": """# TOP
import json
from dotenv import load_dotenv
load_dotenv()
import HEAVY
import helper
# IMPORTS
def main():""",
    "hydra": """# TOP
import json
import hydra
import helper
# IMPORTS
@hydra.main(version_base=None)
def main(config):
    print("working", config, flush=True)
    import HEAVY""",
    "trainer": """# TOP
import json
import HEAVY
from transformers import Trainer, TrainingArguments
import helper
# IMPORTS
def main():
    print(Trainer.__name__, TrainingArguments("out/run", report_to=[], use_cpu=True).learning_rate)""",
}
EVERYDAY = {path.stem: path for path in sorted((REPOSITORY / "bench/workloads/everyday").glob("*.py"))}


@dataclass(frozen=True)
class Setup:
    files: dict
    arguments: tuple = ()
    variables: dict = field(default_factory=dict)
    prefix: tuple = ()
    installs: dict = field(default_factory=dict)


def with_marks(source):
    """An everyday program, with the places at which a project is edited."""
    statements, lines = ast.parse(source).body, source.splitlines()
    last_import = [each for each in statements if isinstance(each, (ast.Import, ast.ImportFrom))][-1]
    lines.insert(last_import.end_lineno, "import helper\n# IMPORTS")
    lines.insert(statements[0].end_lineno, "# TOP")
    return "\n".join([*lines, "# END\n"])


def project(name, heavy):
    if name in EVERYDAY:
        program = with_marks(EVERYDAY[name].read_text())
    else:
        program = (PROJECTS[name] + REPORT + "main()\n").replace("HEAVY", heavy)
    return Setup(
        {"main.py": program, "helper.py": "SIZE = 1\n", "config.json": '{"env": {}}', ".env": "API_TOKEN=first-one\n"}
    )


def rewrite(name, old, new):
    return lambda setup: replace(setup, files={**setup.files, name: setup.files[name].replace(old, new, 1)})


def at(mark, line):
    return rewrite("main.py", f"# {mark}", line)


def argument(for_argparse, for_hydra):
    return lambda setup: replace(setup, arguments=(for_hydra if "hydra" in setup.files["main.py"] else for_argparse,))


def both(first, second):
    return lambda setup: second(first(setup))


EDITS = {
    "a comment": at("END", "# tuned"),
    "a print at the end": at("END", "print('done')"),
    "a print at the top": at("TOP", "print('starting', flush=True)"),
    "a log file at the top": at("TOP", "import logging; logging.basicConfig(filename='out/log', format='%(message)s')"),
    "a folder made at the top": at("TOP", "import os; os.makedirs('out/checkpoints')"),
    "a seed": at("TOP", "import random; random.seed(0); print(random.random())"),
    "a warning filter": at("TOP", "import warnings; warnings.filterwarnings('ignore')"),
    "a sys.path line": at("TOP", "import sys; sys.path.insert(0, 'src')"),
    "a standard import added": at("IMPORTS", "import csv"),
    "a local import added": both(
        at("IMPORTS", "import extra"), lambda setup: replace(setup, files={**setup.files, "extra.py": ""})
    ),
    "an import removed": rewrite("main.py", "import helper\n", ""),
    "imports reordered": both(rewrite("main.py", "import helper\n", ""), at("TOP", "import helper, numpy")),
    "a local module edited": rewrite("helper.py", "1", "22"),
    "a variable that no import reads": at("TOP", "import os; os.environ['EXPERIMENT'] = 'two'"),
    "a variable set to what it was": at("TOP", "import os; os.environ['HOME'] = os.environ['HOME']"),
    "a variable after the imports": at("END", "import os; os.environ['EXPERIMENT'] = 'three'"),
    "a thread count in the code": at("TOP", "import os; os.environ['OMP_NUM_THREADS'] = '1'"),
    "a thread count in the config": rewrite("config.json", "{}", '{"OMP_NUM_THREADS": "1"}'),
    "a thread count in .env": rewrite(".env", "\n", "\nOMP_NUM_THREADS=1\n"),
    "a thread count as an override": argument("--threads=1", "+hydra.job.env_set.OMP_NUM_THREADS=1"),
    "a new token in .env": rewrite(".env", "first-one", "second-one"),
    "a new flag": argument("--lr=0.5", "+lr=0.5"),
    "a new name": argument("--name=baseline", "+name=baseline"),
    "a pipe into tee": lambda setup: replace(
        setup, prefix=("bash", "-o", "pipefail", "-c", '"$@" | tee /dev/null', "bash")
    ),
    "a new terminal's variables": lambda setup: replace(
        setup, prefix=("setsid", "-w"), variables={"WINDOWID": "7", "SHLVL": "4"}
    ),
    "an unrelated install": lambda setup: replace(
        setup, installs={"unrelated.py": "", "unrelated-1.0.dist-info/METADATA": "Name: unrelated"}
    ),
}

OF_SETTINGS = ("a thread count in the config", "a thread count in .env", "a new token in .env")
OF_ARGUMENTS = ("a thread count as an override", "a new flag", "a new name")


def edits_of(name):
    """The everyday programs read no file of settings, and take no such arguments."""
    return [edit for edit in EDITS if name in PROJECTS or edit not in OF_SETTINGS + OF_ARGUMENTS]


def apply(lab, setup):
    """Writes only what differs, as an editor would. Returns the arguments and options for `lab.run`."""
    for folder, files in (lab.work, setup.files), (lab.site, setup.installs):
        for name, text in files.items():
            if not (folder / name).exists() or (folder / name).read_text() != text:
                lab.write(name, text, folder)
    return ("main.py", *setup.arguments), {"env": setup.variables, "prefix": setup.prefix}
