"""Packs files as wheels and conda packages."""

import base64
import gzip
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

from support.cuda_builds import tool


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(members, mode="w", tar_format=tarfile.PAX_FORMAT):
    """A member whose content is a string is a link to it."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode, format=tar_format) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def wheel(folder, name, members, requires=(), tag="linux_x86_64"):
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n" + "".join(
        f"Requires-Dist: {r}\n" for r in requires
    )
    info = f"{name}-1.0.dist-info"
    members = {
        **members,
        f"{info}/METADATA": metadata.encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-{tag}\n".encode(),
    }
    record = "".join(
        f"{member},sha256={base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip('=')},{len(content)}\n"
        for member, content in members.items()
    )
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{name}-1.0-py3-none-{tag}.whl"
    path.write_bytes(zipped({**members, f"{info}/RECORD": f"{record}{info}/RECORD,,\n"}))
    return path


def debian_package(members):
    control = tarred({"./control": b"Package: demo\n"}, "w:gz")
    parts = {"debian-binary": b"2.0\n", "control.tar.gz": control, "data.tar.xz": tarred(members, "w:xz")}
    return b"!<arch>\n" + b"".join(
        f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n".encode() + content + b"\n" * (len(content) % 2)
        for name, content in parts.items()
    )


def rpm_package(members):
    """The lead, two empty headers, and a packed cpio file."""
    payload = b""
    for number, (name, content) in enumerate([*members.items(), ("TRAILER!!!", b"")]):
        fields = [number, 0o100644, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0]
        for part in (b"070701" + b"%08x" * 13 % tuple(fields) + name.encode() + b"\0", content):
            payload += part + bytes(-len(part) % 4)
    return b"\xed\xab\xee\xdb\3".ljust(96, b"\0") + b"\x8e\xad\xe8\1".ljust(16, b"\0") * 2 + gzip.compress(payload, 1)


def conda_package(members, depends=()):
    def part(content):
        return subprocess.run([tool("zstd")], input=tarred(content), capture_output=True, check=True).stdout

    index = json.dumps({"name": "demo", "depends": list(depends)}).encode()
    parts = {"pkg-demo-1-0.tar.zst": part(members), "info-demo-1-0.tar.zst": part({"info/index.json": index})}
    return zipped({"metadata.json": b"{}", **parts}, zipfile.ZIP_STORED)
