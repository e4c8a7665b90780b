"""`transformers serve`, with the real SmolLM2. It generates for one request at a time."""

import json
import shlex

import pytest
from programs import (
    APIS,
    LOAD,
    OUTPUT,
    SMOLLM2,
    WORK,
    check_counts,
    check_queue,
    pinned,
    program,
    serving,
)

from support.harness import free_port

NAME = "transformers"
CONTEXT = 2048
# It refuses ignore_eos and min_tokens, but takes this.
FULL_LENGTH = json.dumps({"generation_config": json.dumps({"min_new_tokens": OUTPUT})})


def version():
    return pinned(NAME, "transformers")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp(NAME), free_port()
    command = (
        f"{program(NAME, 'transformers')} serve {shlex.quote(str(SMOLLM2))} --host 127.0.0.1 "
        f"--port {port} --device cpu --dtype float32 --max-model-len {CONTEXT}"
    )
    with serving(command, folder, port, {"OMP_NUM_THREADS": "1"}):
        yield f"http://127.0.0.1:{port}"


@pytest.mark.parametrize("api", APIS)
def test_lengths_are_exact(dyno, url, tabulate, api):
    run = tabulate(dyno.run(url, f"{LOAD} --api {api} --extra-body '{FULL_LENGTH}'"))
    check_counts(run)
    assert "refuses ignore_eos" in run.stderr
    # Its chat stream opens with a role before the prefill, which takes longer than a step.
    assert run.point["ttft_ms"]["min"] > run.point["tpot_ms"]["min"]


def test_queueing_is_in_ttft(dyno, url):
    flags = f"{WORK} --concurrency 3 --requests 3 --warmup 3 --extra-body '{FULL_LENGTH}'"
    check_queue(dyno.run(url, flags))


def test_replies_that_end_early_are_reported(dyno, url, tmp_path):
    (tmp_path / "prompts.txt").write_text("What is 1+1? Answer with one word.\n")
    prompts = "--api chat --dataset prompts.txt --no-salt --output-tokens 200"
    greedy = """--extra-body '{"temperature": 0}'"""
    run = dyno.run(url, f"--concurrency 1 --requests 1 --warmup 0 {prompts} {greedy}")
    assert "short-outputs" in run.succeeded().checks


def test_a_prompt_over_the_context_is_refused(dyno, url):
    # The count in the message is the server's own.
    dyno.run(url, "--lengths 3000:16").refused("The prompt has 3000 tokens", str(CONTEXT))


def test_an_unknown_model_is_named(dyno, url):
    # Its first complaint is of ignore_eos, which is not what stops the run.
    dyno.run(url, f"{LOAD} --model nope").refused("requested 'nope'")
