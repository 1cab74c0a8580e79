"""Whole situations from users' reports, in which the true cause must come first."""

import json
import os
import subprocess

import pytest

from support.slow_mount import can_mount, slow_mount
from support.staging import install_torch

needs_fuse = pytest.mark.skipif(not can_mount(), reason="needs FUSE")


@needs_fuse
@pytest.mark.skipif(not os.access("/dev/loop-control", os.W_OK), reason="needs loop devices")
def test_a_cloud_volume_that_fetches_blocks_on_first_read(account):
    image, store, volume = account.folder / "image", account.folder / "store", account.folder / "volume"
    torch = install_torch(image)
    for number in range(8):
        (torch / f"module{number}.py").write_text("pass\n" * 60_000)
    store.mkdir()
    volume.mkdir()
    subprocess.run(["mkfs.ext4", "-q", "-b4096", "-O^has_journal", "-d", image, store / "disk", "16M"], check=True)
    (account.prefix / "conda-meta").mkdir()
    (account.prefix / "conda-meta/history").touch()
    account.variables["PYTHONPATH"] = str(volume)
    with slow_mount(store, account.folder / "remote", delay_ms=25, cache_s=600) as remote:
        subprocess.run(["mount", "-o", "loop,ro", remote.path / "disk", volume], check=True)
        try:
            finding = account.cure("slow-filesystem")
            assert "a local disk" in finding["evidence"]
            assert "first read" in finding["evidence"]
            assert "`conda list` does not show" in account.doctor().finding("shadowed-install")["evidence"]
        finally:
            subprocess.run(["umount", volume], check=True)


@needs_fuse
def test_an_environment_on_a_network_filesystem(account):
    install_torch(account.site)
    with slow_mount(account.home, account.folder / "remote", delay_ms=1) as remote:
        account.variables["PATH"] = f"{remote.path}/env/bin:{account.variables['PATH']}"
        assert "is on fuse" in account.cure("slow-filesystem")["evidence"]
        assert "copy-of-env" in account.doctor()["facts"]["package.torch"]


@needs_fuse
def test_an_old_package_hides_a_new_build_and_home_is_remote(account, old_kernels):
    install_torch(account.site, "0.1.6", needs=[old_kernels])
    rebuilt = install_torch(account.home / "pytorch", "0.1.12")
    (account.site / "easy-install.pth").write_text(f"{rebuilt.parent}\n")
    account.add_pip()
    account.add_driver(capability=90)
    (account.folder / "server/.cache/torch/kernels/entry").mkdir(parents=True)
    with slow_mount(account.folder / "server", account.folder / "remote", delay_ms=0) as remote:
        account.variables["HOME"] = str(remote.path)
        report = account.doctor()
        assert report.causes == ["ptx-jit", "compile-cache", "jit-cache-remote", "shadowed-install"]
        for cause in report.causes[1:]:
            account.paste(report.finding(cause)["fix"])
        after = account.doctor()
    assert after.causes == []
    assert after["facts"]["package.torch"].startswith("0.1.12")


def test_one_user_waits_after_a_gpu_was_removed(account):
    account.add_driver(gpus=3, persistent=False, wake_ms=700)
    colleague = account.folder / "colleague.json"
    colleague.write_text(json.dumps(account.doctor()))
    account.variables["CUDA_VISIBLE_DEVICES"] = "0,3"

    report = account.doctor("--compare", colleague)

    assert report.causes == ["no-persistence", "gpu-unhealthy"]
    assert report["differences"][:2] == [
        {"name": "gpu-unhealthy", "here": "warning", "there": "passed", "cause": "gpu-unhealthy"},
        {"name": "variable.CUDA_VISIBLE_DEVICES", "here": "0,3", "there": None, "cause": "many-gpus"},
    ]
