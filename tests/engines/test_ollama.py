"""Ollama, with a tiny random model that never picks its end token, so lengths can be exact."""

import shlex
import subprocess

import pytest
from programs import (
    APIS,
    LOAD,
    WORK,
    check_counts,
    check_queue,
    environment,
    pinned,
    program,
    serving,
)

from support import tiny_model
from support.harness import free_port

NAME = "ollama"
CONTEXT = 2048


def version():
    return pinned(NAME, "ollama")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp(NAME), free_port()
    tiny_model.main(str(folder / "tiny.gguf"))
    (folder / "Modelfile").write_text("FROM ./tiny.gguf\nPARAMETER num_thread 1\n")
    env = {
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT),
        "OLLAMA_NUM_PARALLEL": "1",
    }
    with serving(f"{program(NAME, 'ollama')} serve", folder, port, env):
        create = shlex.split(f"{program(NAME, 'ollama')} create tiny")
        subprocess.run(create, cwd=folder, env=environment(folder, env), check=True, timeout=120)
        yield f"http://127.0.0.1:{port}"


@pytest.mark.parametrize("api", APIS)
def test_lengths_are_exact(dyno, url, tabulate, api):
    run = tabulate(dyno.run(url, f"{LOAD} --api {api}"))
    check_counts(run)
    assert (run.result["server"]["engine"], run.result["server"]["version"]) == (NAME, version())


def test_queueing_is_in_ttft(dyno, url):
    check_queue(dyno.run(url, f"{WORK} --concurrency 3 --lengths 64:256"))


def test_a_prompt_that_it_cuts_is_refused(dyno, url):
    dyno.run(url, "--lengths 3000:16").refused(f"cut a prompt of 3000 tokens to {CONTEXT}")


def test_an_unknown_model_is_named(dyno, url):
    dyno.run(url, f"{LOAD} --model nope").refused("model 'nope' not found")
