"""Images, audio and transcription on the real llama-server, with a tiny random encoder."""

import base64
import json
import os
import re
import subprocess
import urllib.request

import pytest

from support import tiny_encoder, tiny_model
from support.harness import free_port, wait_for

LLAMA_SERVER = os.environ.get("LLAMA_SERVER")
pytestmark = pytest.mark.skipif(not LLAMA_SERVER, reason="LLAMA_SERVER is not set")
ONCE = "--concurrency 1 --warmup 0 --window whole --power none"
TEMPLATE_AND_SALT_TOKENS = 32


def counters(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{url}/metrics") as page:
            return dict(re.findall(r"^llamacpp:(\w+) (\S+)", page.read().decode(), re.M))
    except OSError:
        return None


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("llama"), free_port()
    tiny_model.main(str(folder / "model.gguf"))
    tiny_encoder.write(folder / "encoder.gguf")
    flags = f"-m model.gguf --mmproj encoder.gguf --port {port} -np 1 -t 1 -c 4096 --metrics"
    with open(folder / "log", "w") as log:
        server = subprocess.Popen(
            [LLAMA_SERVER, *flags.split()], cwd=folder, stdout=log, stderr=log
        )
    try:
        wait_for(lambda: counters(f"http://127.0.0.1:{port}"))
        yield f"http://127.0.0.1:{port}", folder / "log"
    finally:
        server.terminate()
        server.wait()


def assert_as_logged(lines, log):
    """The log has the tokens that each request computed, and those that it generated."""

    def logged(what):
        return [int(n) for n in re.findall(rf"{what} time =.*/ +(\d+) tokens", log.read_text())][
            -len(lines) :
        ]

    wait_for(lambda: logged("  eval") == [line["output_tokens"] for line in lines])
    for line, computed in zip(lines, logged("prompt eval"), strict=True):
        assert 0 <= line["input_tokens"] - computed < TEMPLATE_AND_SALT_TOKENS


@pytest.mark.parametrize(
    "media",
    [
        "--images 1-3 --image-size 300x200",
        "--images 2 --api responses",
        "--images 2 --api messages",
        "--audio-length 2s",
    ],
)
def test_text_stays_exact_and_media_are_counted_apart(dyno, llama, media):
    url, log = llama
    run = dyno.run(url, f"{ONCE} --requests 3 --lengths 100:8 {media}").succeeded()
    lines = run.lines("requests.jsonl")
    assert [line["input_tokens"] - line["media_tokens"] for line in lines] == [100] * 3
    assert min(line["media_tokens"] for line in lines) > 30 and not run.checks
    assert_as_logged(lines, log)


@pytest.mark.parametrize("media", ["--image-size 64x64", "--audio-length 1s"])
def test_media_are_cold_even_after_the_same_text(dyno, llama, tmp_path, media):
    (tmp_path / "same.txt").write_text("Describe this.\n")
    flags = f"{ONCE} --requests 2 --dataset same.txt --no-salt --output-tokens 2 {media}"
    second = dyno.run(llama[0], flags).succeeded().lines("requests.jsonl")[-1]
    assert second["input_tokens"] - second["cached_tokens"] >= second["media_tokens"] - 20 > 10


def test_whereas_a_file_that_is_sent_again_is_cached_and_reported(dyno, llama, tmp_path):
    one_pixel = "R0lGODlhAQABAIAAAP///wAAACwAAAAAAQABAAACAkQBADs="
    (tmp_path / "dot.gif").write_bytes(base64.b64decode(one_pixel))
    (tmp_path / "rows.jsonl").write_text(json.dumps({"prompt": "What?", "image": "dot.gif"}))
    flags = f"{ONCE} --requests 2 --dataset rows.jsonl --no-salt --output-tokens 2"
    run = dyno.run(llama[0], flags).succeeded()
    second = run.lines("requests.jsonl")[-1]
    assert second["cached_tokens"] == second["input_tokens"] - 1 and "media-repeated" in run.checks


@pytest.mark.parametrize("flags", ["", "--no-stream"])
def test_transcription(dyno, llama, flags):
    url, log = llama
    flags = f"{ONCE} --requests 2 --audio-length 3s {flags}"
    run = dyno.run(f"{url}/v1/audio/transcriptions", flags).succeeded()
    assert run.point["output_tokens"]["mean"] == 12 and not run.checks
    assert run.point["media"]["audio_s_per_s"] == pytest.approx(3 * run.point["requests_per_s"])
    assert_as_logged(run.lines("requests.jsonl"), log)
