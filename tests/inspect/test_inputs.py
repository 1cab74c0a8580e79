import bz2
import gzip
import io
import lzma
import os
import pty
import random
import resource
import struct
import subprocess
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

from support.cuda_builds import call, fatbin, inspect_json, library, run_inspect
from support.packages import conda_package, debian_package, rpm_package, tarred, wheel, zipped

LONG_NAME = "folder/" * 20 + "lib.so"
CONTAINER_MAGIC = bytes.fromhex("50ed55ba01001000")


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    """Larger than what a stream remembers."""
    path = tmp_path_factory.mktemp("code") / "lib.so"
    return library(path, "sm_80 compute_80", ("sm_75", None), padding=2 << 20).read_bytes()


def zip64(members, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 3)
    return zipped(members)


def piped_zip(members, method):
    """A writer that cannot seek puts sizes and checksums after the data."""
    written = io.BytesIO()
    with zipfile.ZipFile(SimpleNamespace(write=written.write, flush=written.flush), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return written.getvalue()


def overlapping(code):
    """The directory places a second member inside the first one's data."""
    first = zipfile.ZipInfo("a.so")
    inner = zipped({"b": b""})
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(first, code[:4096] + inner + code[4096 + len(inner) :], zipfile.ZIP_DEFLATED, 0)
        archive.writestr("b", b"", zipfile.ZIP_DEFLATED)
        archive.getinfo("b").header_offset = buffer.getvalue().index(inner)
    return buffer.getvalue()


PACKERS = {
    "wheel": lambda members, _: zipped(members),
    "stored": lambda members, _: zipped(members, zipfile.ZIP_STORED),
    "zip64": zip64,
    "bzip2 zip": lambda members, _: zipped(members, zipfile.ZIP_BZIP2),
    "piped zip": lambda members, _: piped_zip(members, zipfile.ZIP_DEFLATED),
    "piped stored": lambda members, _: piped_zip(members, zipfile.ZIP_STORED),
    "conda": lambda members, _: conda_package(members),
    "tar.bz2": lambda members, _: tarred(members, "w:bz2"),
    "pbzip2": lambda members, _: bz2.compress(tarred(members)[:300]) + bz2.compress(tarred(members)[300:]),
    "gnu tar.gz": lambda members, _: tarred(members, "w:gz", tarfile.GNU_FORMAT),
    "ustar": lambda members, _: tarred(members, "w", tarfile.USTAR_FORMAT),
    "tar.xz": lambda members, _: tarred(members, "w:xz"),
    "lzma zip": lambda members, _: zipped(members, zipfile.ZIP_LZMA),
    "rpm": lambda members, _: rpm_package(members),
    "nested": lambda members, _: tarred({"a.whl": zipped({"b.zip": zipped(members)})}, "w:gz"),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_a_packed_file_reads_as_it_does_on_disk(glowplug, tmp_path, code, kind, monkeypatch):
    (tmp_path / "plain").write_bytes(code)
    (tmp_path / "packed").write_bytes(PACKERS[kind]({"README": b"text", "empty": b"", LONG_NAME: code}, monkeypatch))
    packed, plain = inspect_json(glowplug, "packed", "plain", "--gpu", "75,86,90", cwd=tmp_path)["files"]
    assert packed.pop("path") == ("packed!/a.whl!/b.zip!/" if kind == "nested" else "packed!/") + LONG_NAME
    assert {"path": "plain", **packed} == plain
    assert list(plain["verdicts"].values()) == ["fails", "native", "jit"]


def test_packages_and_packed_files_in_a_folder_are_read(glowplug, tmp_path, code):
    folder = tmp_path / "downloads"
    folder.mkdir()
    (folder / "a.deb").write_bytes(debian_package({"./usr/lib/a.so": code}))
    (folder / "b.tar.xz").write_bytes(tarred({"b.so": code}, "w:xz"))
    (folder / "c.so.xz").write_bytes(lzma.compress(code, preset=0))
    (folder / "log.gz").write_bytes(gzip.compress(b"text"))
    (folder / "nothing.tar.gz").write_bytes(tarred({}, "w:gz"))
    report = inspect_json(glowplug, ".", "--gpu", "90", cwd=folder)
    assert {file["path"]: file["verdicts"]["sm_90"] for file in report["files"]} == {
        "./a.deb!/usr/lib/a.so": "jit",
        "./b.tar.xz!/b.so": "jit",
        "./c.so.xz": "jit",
    }
    assert "does not judge a .deb" in run_inspect(glowplug, folder / "a.deb", "--self-contained").stderr


def test_a_folder_gives_each_file_once_by_its_content(glowplug, tmp_path, code):
    (tmp_path / "top/deep").mkdir(parents=True)
    for name in ("top/deep/data.bin", "outside.so"):
        (tmp_path / name).write_bytes(code)
    links = {"again.so": "deep/data.bin", "loop": "..", "gone.so": "nowhere", "far.so": "../outside.so"}
    for name, target in links.items():
        (tmp_path / "top" / name).symlink_to(target)
    os.mkfifo(tmp_path / "top/pipe")
    (tmp_path / "top/libc.so").write_text("GROUP ( libc.so.6 )\n")
    wheel(tmp_path / "top", "demo", {"a.so": code})
    files = inspect_json(glowplug, "top/deep", "top", "--gpu", "80", cwd=tmp_path)["files"]
    assert [file["path"] for file in files] == [
        "top/deep/data.bin",
        "top/demo-1.0-py3-none-linux_x86_64.whl!/a.so",
        "top/far.so",
    ]


def test_an_environment_is_what_is_installed_in_it(glowplug, tmp_path, code):
    for name in ("conda-meta/history", "lib/a.so", "pkgs/old/b.so", "envs/other/c.so"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(code if name.endswith(".so") else b"")
    wheel(tmp_path / "lib", "bundled", {"d.so": code})
    fatbin(tmp_path / "lib/data.fatbin", "sm_90")
    files = inspect_json(glowplug, ".", "--gpu", "80", "--require", "native", cwd=tmp_path)["files"]
    assert {file["path"]: file["optional"] for file in files} == {"./lib/a.so": False, "./lib/data.fatbin": True}


def overwritten(content, marker, offset, replacement):
    at = content.index(marker) + offset
    return content[:at] + replacement + content[at + len(replacement) :]


DAMAGE = {
    "cut.so": (lambda code: code[: len(code) // 2], "truncated or corrupt: the ELF section table"),
    "header.so": (lambda code: code[:30], "the ELF header"),
    "empty.so.1": (lambda code: b"", "it is empty"),
    "zeros.so": (lambda code: bytes(100), "corrupt, or not an ELF file"),
    "size.so": (lambda code: overwritten(code, CONTAINER_MAGIC, 8, b"\xff" * 8), "a fat binary needs"),
    "magic.so": (lambda code: overwritten(code, CONTAINER_MAGIC, 0, b"junk"), "there is no fat binary at offset"),
    "entry.so": (lambda code: overwritten(code, CONTAINER_MAGIC, 20, bytes(4)), "an entry that does not fit"),
    "cut.fatbin": (lambda code: code[code.index(CONTAINER_MAGIC) :][:200], "a fat binary needs"),
    "cut.a": (lambda code: b"!<arch>\n" + b"k.o/".ljust(48) + b"9999".ljust(10) + b"`\n", "member 'k.o'"),
    "cut.whl": (lambda code: zipped({"a.so": code})[:-30], "no directory at its end"),
    "member.whl": (lambda code: zipped({"a.so": code[:-1]}), "member.whl!/a.so: truncated"),
    "crc.whl": (lambda code: overwritten(zipped({"a.so": code}), b"PK\1\2", 16, b"junk"), "checksum does not match"),
    "locked.whl": (lambda code: overwritten(zipped({"a.so": code}), b"PK\3\4", 6, b"\1"), "encrypted"),
    "method.whl": (lambda code: overwritten(zipped({"a.so": code}), b"PK\3\4", 8, b"\x09"), "Unsupported ZIP"),
    "data.whl": (lambda code: overwritten(zipped({"a.so": code}), b"PK\3\4", 14, b"junk"), "checksum does not match"),
    "overlap.whl": (overlapping, "a.so: truncated: the compressed data stops short"),
    "cut.tar.bz2": (lambda code: tarred({"a.so": code}, "w:bz2")[:-20], "stops short"),
    "cut.tar.xz": (lambda code: tarred({"a.so": code}, "w:xz")[:-20], "stops short"),
    "short.tgz": (lambda code: gzip.compress(tarred({"a.py": code})[:9216]), "truncated"),
    "header.tar": (lambda code: overwritten(tarred({"a": b"", "b.so": code}), b"b.so", 0, b"c"), "corrupt"),
    "cut.deb": (lambda code: debian_package({"a.so": code})[:-20], "member 'data.tar.xz'"),
    "empty.deb": (lambda _: b"", "it is empty"),
    "sdk.7z": (lambda code: b"7z\xbc\xaf\x27\x1c" + code, "a 7z archive, which glowplug does not read"),
    "cuda.run": (lambda code: b"#!/bin/sh\n# This script was generated using Makeself 2.1.4\n" + code, "unpack it"),
    "bad.conda": (lambda code: overwritten(conda_package({"a.so": code}), b"\x28\xb5\x2f\xfd", 40, b"junk"), "corrupt"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_file_is_named_and_the_others_are_reported(glowplug, tmp_path, code, name):
    damage, cause = DAMAGE[name]
    (tmp_path / name).write_bytes(damage(code))
    (tmp_path / "good.so").write_bytes(code)
    done = run_inspect(glowplug, tmp_path, "--gpu", "90")
    assert done.returncode == 2
    assert done.stderr.startswith(f"glowplug: {tmp_path / name}")
    assert cause in done.stderr
    assert "good.so" in done.stdout


def test_a_damaged_member_does_not_hide_the_others(glowplug, tmp_path, code):
    for pack in (zipped, conda_package):
        (tmp_path / "p").write_bytes(pack({"a.so": code[:5000], "b.so": code}))
        report = inspect_json(glowplug, "p", "--gpu", "80", cwd=tmp_path, status=2)
        assert [[each["path"] for each in report[key]] for key in ("errors", "files")] == [["p!/a.so"], ["p!/b.so"]]


def test_a_damaged_zip_header_ends_the_list_and_says_where(glowplug, tmp_path, code):
    packed = zipped({"a.so": code, "b.so": code})
    second = packed.rindex(b"PK\3\4")
    (tmp_path / "p").write_bytes(packed[:second] + b"junk" + packed[second + 4 :])
    report = inspect_json(glowplug, "p", "--gpu", "80", cwd=tmp_path, status=2)
    assert [file["path"] for file in report["files"]] == ["p!/a.so"]
    assert report["errors"] == [{"path": "p", "cause": "corrupt: Damaged Zip archive, after the member 'a.so'"}]


def test_a_zip_member_keeps_its_name_in_any_locale(glowplug, tmp_path, code):
    (tmp_path / "p").write_bytes(zipped({"größe/核.so": code}))
    (tmp_path / "empty.whl").write_bytes(zipped({}))
    report = inspect_json(glowplug, "p", "empty.whl", "--gpu", "80", cwd=tmp_path, env={"LC_ALL": "C"})
    assert [file["path"] for file in report["files"]] == ["p!/größe/核.so"]


def test_named_files_that_cannot_be_read(glowplug, tmp_path):
    (tmp_path / "notes\x1b[2J").write_text("hello")
    os.mkfifo(tmp_path / "pipe")
    done = run_inspect(glowplug, "absent.so", "notes\x1b[2J", "pipe", cwd=tmp_path, timeout=60)
    assert (done.returncode, done.stdout) == (2, "")
    assert [line.split(": ", 2)[1:] for line in done.stderr.splitlines()] == [
        ["absent.so", "cannot open: No such file or directory"],
        [
            "notes\\x1b[2J",
            "corrupt, or not an ELF file, static archive, fat binary, PTX, package or archive that glowplug reads",
        ],
        ["pipe", "not a regular file"],
    ]


def test_limits_are_refused_before_any_unpacking(glowplug, tmp_path, monkeypatch):
    nested = {"code": fatbin(tmp_path / "code", "sm_80").read_bytes()}
    for _ in range(4):
        nested = {"inner.zip": zipped(nested)}
    huge = tarfile.TarInfo("huge")
    huge.size = 17 << 30
    claims = zip64({"a": b"12345"}, monkeypatch)
    cases = {
        "nested over the limit of 3": nested["inner.zip"],
        "over the limit of 16 GiB": huge.tobuf(tarfile.GNU_FORMAT),
        "a member is over the limit": claims.replace(struct.pack("<Q", 5), struct.pack("<Q", 17 << 30)),
        "directory is over the limit of 32 MiB": zipped({f"{n}".ljust(60_000): b"" for n in range(570)}),
    }
    for cause, content in cases.items():
        (tmp_path / "p").write_bytes(content)
        (error,) = inspect_json(glowplug, tmp_path / "p", "--gpu", "80", status=2)["errors"]
        assert cause in error["cause"]


def test_a_member_larger_than_memory_is_read_without_writing(glowplug, tmp_path):
    path = library(tmp_path / "lib.so", "sm_80", padding=64 << 20)
    (tmp_path / "p.whl").write_bytes(zipped({"lib.so": path.read_bytes()}))

    def confine():
        resource.setrlimit(resource.RLIMIT_DATA, (32 << 20, 32 << 20))
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    report = inspect_json(glowplug, tmp_path / "p.whl", "--gpu", "80", "--self-contained", preexec_fn=confine)
    assert report["verdicts"] == {"sm_80": "native"}


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(glowplug, tmp_path):
    # bzip2 is slow enough that a bar is due on any machine.
    noise = bz2.compress(random.Random(1).randbytes(1 << 19))
    header = tarfile.TarInfo("noise")
    header.size = 12 << 19
    (tmp_path / "p").write_bytes(bz2.compress(header.tobuf()) + noise * 12 + bz2.compress(bytes(1024)))
    controller, terminal = pty.openpty()
    command = [glowplug, "inspect", tmp_path / "p", "--gpu", "80"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    shown = subprocess.run(["cat"], stdin=controller, capture_output=True).stdout
    os.close(controller)
    assert process.wait() == 0
    assert b"Reading [" in shown
    assert b"of 6 MiB" in shown
    assert shown.endswith(b"\r\x1b[K")
    assert run_inspect(*command[:1], *command[2:], env={"TERM": "xterm"}).stderr == ""


def test_nothing_that_is_read_is_run(glowplug, tmp_path):
    source = '#include <stdio.h>\n__attribute__((constructor)) void start(void) { fopen("ran", "w"); }'
    call("gcc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "lib.so", input=source)
    inspect_json(glowplug, "lib.so", "--gpu", "80", "--self-contained", cwd=tmp_path)
    assert not (tmp_path / "ran").exists()
