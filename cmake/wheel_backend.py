"""Packs the tarball's files as a wheel. It is pip's build backend (PEP 517), and a script:

usage: wheel_backend.py BUILD_FOLDER WHEEL_FOLDER
"""

import base64
import hashlib
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROCESSORS = {"Advanced Micro Devices X86-64": "x86_64", "AArch64": "aarch64"}


def platform_tag(program: Path) -> str:
    """From the program itself, so that it holds for a cross build and on a newer system."""
    elf = subprocess.check_output(
        ["readelf", "--file-header", "--version-info", program],
        env=os.environ | {"LC_ALL": "C"},
        text=True,
    )
    (machine,) = re.findall(r"Machine: +(.*)", elf)
    if machine not in PROCESSORS:
        sys.exit(f"llmdyno has no wheel for {machine}; build it with CMake: see docs/install.md")
    glibc_minor = max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", elf)))
    return f"manylinux_2_{glibc_minor}_{PROCESSORS[machine]}"


def write_wheel(path: Path, files: dict[str, bytes], record_name: str) -> None:
    record = ""
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(content)}\n"
    record += f"{record_name},,\n"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in (files | {record_name: record.encode()}).items():
            entry = zipfile.ZipInfo(name)
            mode = 0o755 if ".data/scripts/" in name else 0o644
            entry.external_attr = (stat.S_IFREG | mode) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


def pack(build: Path, wheel_folder: Path) -> str:
    cache = dict(re.findall(r"^(\w+):\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.M))
    version = cache["CMAKE_PROJECT_VERSION"]
    data, info = f"llmdyno-{version}.data", f"llmdyno-{version}.dist-info"
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch)
        install = ["cmake", "--install", str(build), "--component", "portable", "--prefix", scratch]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        tag = f"py3-none-{platform_tag(prefix / 'bin/llmdyno')}"
        # The program itself goes on the path, so no Python process stands between it and signals.
        files = {f"{data}/scripts/llmdyno": (prefix / "bin/llmdyno").read_bytes()}
        for file in sorted(filter(Path.is_file, (prefix / "share").rglob("*"))):
            files[f"{data}/data/{file.relative_to(prefix)}"] = file.read_bytes()
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: llmdyno\nVersion: {version}\n"
        f"Summary: {cache['CMAKE_PROJECT_DESCRIPTION']}\n"
        "Description-Content-Type: text/markdown\n\n"
    ).encode() + (ROOT / "README.md").read_bytes()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: llmdyno\nRoot-Is-Purelib: false\nTag: {tag}\n"
    ).encode()
    name = f"llmdyno-{version}-{tag}.whl"
    wheel_folder.mkdir(parents=True, exist_ok=True)
    write_wheel(wheel_folder / name, files, f"{info}/RECORD")
    return name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    advice = "Install a wheel that was built elsewhere, or see docs/install.md."
    if not (shutil.which("dpkg-query") and shutil.which("cmake")):
        sys.exit(f"Building the wheel needs Debian or Ubuntu, and `./dev libraries`. {advice}")
    with tempfile.TemporaryDirectory() as build:
        configure = ["cmake", "-S", str(ROOT), "-B", build, "-GNinja", "-DLLMDYNO_PACKAGES=ON"]
        if subprocess.run(configure).returncode:
            sys.exit(f"In a clone, `./dev libraries` installs what the build needs. {advice}")
        if subprocess.run(["cmake", "--build", build, "--target", "portable_files"]).returncode:
            sys.exit(f"The build failed, as shown above. {advice}")
        return pack(Path(build), Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    sys.exit("llmdyno has no source distribution; build the wheel alone, with --wheel.")


if __name__ == "__main__":
    pack(*map(Path, sys.argv[1:]))
