"""What counts as a secret, and what does not. Every value here is made up."""

import json
import shlex

import pytest

from support.harness import PROGRAM, SMALL, free_port
from support.replies import refusal

QUICK = f"--concurrency 1 --requests 2 --warmup 0 --power none {SMALL}"
# Nothing in its look gives it away, so only its name or its place can.
PLAIN = "swordfish-42"
RANDOM = "q7ZxK2mVb9RtLw4YcN8d"


def everything_left_by(run):
    files = [path.read_text() for path in run.folder.iterdir()]
    return "\n".join([run.stdout, run.stderr, *files])


@pytest.fixture
def shown(dyno):
    def shown(words):
        run = dyno(f"run --dry-run --url http://127.0.0.1:{free_port()} -- serve {words}")
        assert run.status == 0, run.stderr
        return " ".join((run.stdout + run.stderr).split())

    return shown


@pytest.fixture
def launch(dyno):
    def launch(script, flags="", **options):
        port = free_port()
        script += f"; exec {PROGRAM} sim --port {port} --load-time 0 --step-cost 1ms"
        flags = f"{QUICK} {flags} -- sh -c {shlex.quote(script)}"
        return dyno.run(f"http://127.0.0.1:{port}", flags, **options).succeeded()

    return launch


@pytest.mark.parametrize(
    "words",
    [
        "--hf-token-read {}",
        "--api-key-prod={}",
        "--client-secret-2 {}",
        "HF_TOKEN_2={}",
        "GITHUB_PAT={}",
        "DB_PASS={}",
        "SESSION_COOKIE_VALUE={}",
        """--config '{{"accessKeyId": "{}"}}'""",
        """--config '{{"credentials": {{"prod": ["{}"]}}}}'""",
    ],
)
def test_any_word_of_a_name_makes_a_secret(shown, words):
    text = shown(f"{words.format(PLAIN)} --max-num-seqs 64")
    assert PLAIN not in text and "[redacted]" in text and "--max-num-seqs 64" in text


@pytest.mark.parametrize(
    "value", ["sk-madeup0123456789", "hf_madeup0123456789", "ghp_madeup0123456789", RANDOM]
)
@pytest.mark.parametrize("words", ["{}", "--upstream={}"])
def test_so_does_the_look_of_a_value(shown, words, value):
    text = shown(words.format(value))
    assert value[-8:] not in text and "[redacted]" in text


@pytest.mark.parametrize(
    "words",
    [
        "--max-num-batched-tokens 8192",
        "--max-total-tokens 16777216",
        "STEP_TOKENS=8192,1024,2048,4096,16384",
        "MAX_TOKENS=8192,1024,2048,4096,16384",
        "--eos-token endoftext",
        "--tokenizer meta-llama/Llama-3.1-8B-Instruct",
        "--tokenizer-mode mistral",
        "--api-key-file keys.txt",
        "--ssl-keyfile /etc/ssl/server.key",
        "--revision 0e9e39f249a16976918f6564b8830bc894c89659",
        "--model Qwen/Qwen3-235B-A22B-Instruct-2507-FP8",
        "--architecture Qwen2ForCausalLM",
        "CUDA_VISIBLE_DEVICES=GPU-8f6c1a52-3b7e-4d19-a0c4-5e2f9b7d6a31",
        "TOKENIZERS_PARALLELISM=false",
        "--api-key EMPTY",
    ],
)
def test_an_ordinary_setting_is_left_alone(shown, words):
    text = shown(words)
    assert words in text and "[redacted]" not in text


@pytest.mark.parametrize(
    "name, value",
    [("Cf-Access-Jwt-Assertion", PLAIN), ("X-Upstream", f"Bearer {PLAIN}"), ("X-Team", PLAIN)],
)
def test_a_headers_value_is_sent_but_saved_only_if_it_is_harmless(dyno, mock, name, value):
    server = mock()
    run = dyno.run(server.url, f"{QUICK} --header '{name}: {value}' --header 'User-Agent: ci-7'")
    assert server.loaded[0].headers[name.lower()] == value
    assert PLAIN not in everything_left_by(run.succeeded())
    saved = (run.folder / "command.json").read_text()
    assert f"{name}: [redacted]" in saved and "User-Agent: ci-7" in saved


def test_and_so_is_a_querys_value(dyno, mock):
    server, query = mock(), f"?code={PLAIN}&api-version=2024-10-21"
    run = dyno.run(f"{server.url}/v1/completions{query}", QUICK).succeeded()
    assert server.loaded[0].path.endswith(query) and PLAIN not in everything_left_by(run)
    assert "code=[redacted]&api-version=2024-10-21" in (run.folder / "command.json").read_text()


def test_a_header_that_was_not_saved_is_asked_for_on_a_resume(dyno, mock):
    server, header = mock(), f"--header 'X-Team: {PLAIN}'"
    run = dyno.run(server.url, f"{QUICK} {header}").succeeded()
    dyno(f"run --resume {run.folder}").refused("--header")
    assert {request.headers.get("x-team") for request in server.requests} == {PLAIN}


def test_a_server_gets_its_secrets_and_its_log_does_not(launch, tmp_path):
    flags = f"--env HF_TOKEN_READ={PLAIN} --env MAX_BATCH_TOKENS=8192"
    script = "echo $HF_TOKEN_READ $API_KEY_PROD $MAX_BATCH_TOKENS | tee got"
    run = launch(script, flags, env={"API_KEY_PROD": "marlin-4242"})
    assert (tmp_path / "got").read_text() == f"{PLAIN} marlin-4242 8192\n"
    assert "[redacted] [redacted] 8192\n" in (run.folder / "server.log").read_text()
    assert not any(secret in everything_left_by(run) for secret in (PLAIN, "marlin"))


def test_the_log_hides_secrets_that_only_the_server_knew(launch, tmp_path):
    lines = [
        "args: api_key={}, max_num_batched_tokens=8192",
        "config: {{'hf_token': '{}', 'tokenizer': 'org/name'}}",
        "Authorization: Bearer {}",
        "logged in with {}",
    ]
    secrets = [PLAIN, "marlin-4242", "halibut-4242", "hf_madeup0123456789"]
    (tmp_path / "said").write_text("\n".join(map(str.format, lines, secrets)) + "\n")
    run = launch("cat said")
    assert not [secret for secret in secrets if secret in everything_left_by(run)]
    log = (run.folder / "server.log").read_text()
    assert all(lines[place].format("[redacted]") in log for place in (0, 1, 3)), log


def test_so_does_an_error_message(dyno, mock):
    server = mock(lambda _: refusal(f"upstream failed with api_key={PLAIN} at max_tokens=4096"))
    run = dyno.run(server.url, QUICK)
    assert "api_key=[redacted] at max_tokens=4096" in run.point["failures"][0]["message"]
    assert PLAIN not in everything_left_by(run)


@pytest.mark.parametrize("key", ["ollama", "EMPTY", "none", "e", "chat", "complete", "tokens"])
def test_a_dummy_key_or_an_ordinary_word_erases_nothing(dyno, mock, key):
    server = mock(pages={"/v1/models": {"data": [{"id": "ollama/llama3"}]}})
    run = dyno.run(server.url, f"{QUICK} --api chat", env={"OPENAI_API_KEY": key}).succeeded()
    assert server.loaded[0].headers["authorization"] == f"Bearer {key}"
    assert (run.result["server"]["model"], run.result["workload"]["api"]) == (
        "ollama/llama3",
        "chat",
    )
    assert "[redacted]" not in run.stdout + run.stderr + json.dumps(run.result)


@pytest.mark.parametrize("field, is_secret", [("api_key", True), ("prompt_cache_key", False)])
def test_different_values_never_compare_as_equal(dyno, mock, tmp_path, field, is_secret):
    def run_with(value):
        run = dyno.run(mock().url, f"{QUICK} --extra-body '{json.dumps({field: value})}'")
        assert (value not in everything_left_by(run)) == is_secret
        run.succeeded().point["findings"] = []  # a stall would bar it from the gate
        (run.folder / "result.json").write_text(json.dumps(run.result))
        return run.folder

    first, same, other = map(run_with, [PLAIN, PLAIN, "marlin-4242"])
    assert dyno(f"baseline {first} b.json --force").status == 0
    assert (PLAIN not in (tmp_path / "b.json").read_text()) == is_secret
    assert dyno(f"compare b.json {same} --tolerance 1000%").status in (0, 1)
    dyno(f"compare b.json {other}").refused("not comparable: request")
