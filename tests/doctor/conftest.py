import pytest

from support.staging import Account, build_kernel


@pytest.fixture
def account(glowplug, tmp_path):
    made = Account(glowplug, tmp_path)
    yield made
    made.launcher = []
    made.run(glowplug, "hold", "--release")


@pytest.fixture(scope="session")
def old_kernels(tmp_path_factory):
    """A library with machine code and PTX for sm_80."""
    return build_kernel(tmp_path_factory.mktemp("kernels") / "libtorch_cuda.so", "-arch=sm_80")
