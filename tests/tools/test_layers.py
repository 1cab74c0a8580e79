"""tools/lint runs the check on the real tree. These show that it can fail."""

import shutil
import subprocess
import sys

import pytest

from support.machine import REPOSITORY

HEADERS = ["cli/a.hpp", "client/a.hpp", "trace/a.hpp", "base/a.hpp"]


@pytest.mark.parametrize(
    ("name", "included", "complaint"),
    [
        ("client/verify/b.cpp", "base/a.hpp", ""),
        ("base/b.cpp", "cli/a.hpp", "src/base/b.cpp:1: src/base may not depend on src/cli\n"),
        ("client/b.cpp", "trace/a.hpp", "src/client/b.cpp:1: src/client may not depend on src/trace\n"),
        ("probe/trace/b.cpp", "../../base/a.hpp", "src/probe/trace/b.cpp:1: src/probe may not depend on src/base\n"),
        ("new/b.cpp", "base/a.hpp", "src/new has no row in docs/architecture.md\n"),
    ],
)
def test_dependencies_point_down(tmp_path, name, included, complaint):
    shutil.copytree(REPOSITORY / "docs", tmp_path / "docs")
    for path, text in {**dict.fromkeys(HEADERS, ""), name: f'#include "{included}"\n'}.items():
        (tmp_path / "src" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "src" / path).write_text(text)
    done = subprocess.run([sys.executable, REPOSITORY / "tools/check_layers.py", tmp_path], capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (int(bool(complaint)), complaint)
