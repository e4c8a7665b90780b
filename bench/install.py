"""Installs the peers and their tokenizer outside the tree. Delete a folder to get a newer one."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "llmdyno", "peers")
TOKENIZER = "openai-community/gpt2"
PRIVATE = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_CACHE": str(HOME / "huggingface"),
}


class Unavailable(Exception):
    """A client cannot be run, for the reason given."""


def output_of(doing: str, *words: str | Path) -> str:
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | PRIVATE)
    if done.returncode:
        raise Unavailable(f"{doing} failed: {' '.join(done.stderr.split())[-300:]}")
    return done.stdout.strip()


def environment(package: str, extras: str = "") -> Path:
    """The virtual environment of a package whose program has the same name."""
    home = HOME / package
    if (home / "bin" / package).exists():
        return home
    print(f"Installing {package} into {home}", file=sys.stderr)
    doing, python, wanted = f"installing {package}", home / "bin/python", package + extras
    try:
        output_of(doing, sys.executable, "-m", "venv", "--clear", home)
        if uv := shutil.which("uv"):
            output_of(doing, uv, "pip", "install", "--python", python, wanted)
        else:
            output_of(doing, python, "-m", "pip", "install", wanted)
    except BaseException:
        shutil.rmtree(home, ignore_errors=True)
        raise
    return home


def version(package: str) -> str:
    code = f"import importlib.metadata as m; print(m.version({package!r}))"
    return output_of(f"finding {package}", HOME / package / "bin/python", "-c", code)


@functools.cache
def tokenizer(package: str) -> str:
    """Its folder. The package's own Hugging Face client fetches it."""
    snapshots = f"huggingface/models--{TOKENIZER.replace('/', '--')}/snapshots"
    files = ["config.json", "merges.txt", "tokenizer.json", "tokenizer_config.json", "vocab.json"]
    for folder in HOME.glob(f"{snapshots}/*"):
        if all((folder / name).exists() for name in files):
            return str(folder)
    code = "from huggingface_hub import snapshot_download as get; "
    code += f"print(get({TOKENIZER!r}, allow_patterns={files}))"
    return output_of(f"fetching {TOKENIZER}", HOME / package / "bin/python", "-c", code)
