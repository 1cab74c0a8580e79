"""A spare is not in the program's folder, and what it does belongs in none of the program's logs."""

import pytest

from support.shared_gpus import add_gpus


@pytest.mark.parametrize(
    ("name", "value", "level"),
    [("CUDA_CACHE_PATH", "cache", "fork"), ("CUDA_LOG_FILE", "/dev/null", "fork"), ("CUDA_PATH", "/opt", "context")],
)
def test_the_driver_is_not_started_with_a_log_or_a_relative_path(lab, driver, name, value, level):
    add_gpus(lab, driver).env[name] = value
    result = lab.check("import cuda\ncuda.use_gpu()", level=level)
    assert ("gpu_setting" in result.reason_ids and name in result.reason) == (level == "fork")
