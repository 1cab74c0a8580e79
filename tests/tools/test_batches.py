import subprocess
import sys

import pytest

from support.machine import REPOSITORY


@pytest.mark.parametrize(
    ("private", "count"),
    [
        ("int unrelated() {\n  return 1;  // twice\n}", 1),
        ("int first() {\n  return 1;\n}\n\nint twice(long number);", 2),
        ("[[nodiscard]] std::function<void(int)> twice(const std::vector<int>& numbers);", 2),
        ("constexpr int twice = 2;", 2),
        ("struct stat twice();", 2),
        ("class twice final : public Base {};", 2),
        ("using namespace std;", 2),
        ("using other::twice;", 2),
        ("using other::thrice;", 1),
    ],
)
def test_files_share_a_batch_unless_one_could_change_the_others_meaning(tmp_path, private, count):
    (tmp_path / "a.cpp").write_text(f"namespace {{\n{private}\n}}  // namespace\n")
    (tmp_path / "b.cpp").write_text('#include "b.hpp"\n')
    (tmp_path / "b.hpp").write_text("int twice(int number);\n")
    command = [sys.executable, REPOSITORY / "tools/batch_sources.py", "a.cpp", "b.cpp"]
    assert len(subprocess.check_output(command, cwd=tmp_path).splitlines()) == count
