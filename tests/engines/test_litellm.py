"""LiteLLM's proxy, in front of mocks that keep time and log what reaches them."""

import json
from types import SimpleNamespace

import pytest
from programs import (
    APIS,
    LOAD,
    REQUESTS,
    check_counts,
    check_times,
    on_time,
    pinned,
    program,
    serving,
)

from support.harness import free_port
from support.mock import Mock
from support.replies import DONE, Case, asked_tokens, tokens

NAME = "litellm"
KEY = "sk-only-for-this-test-0123456789"
# Each of these is otherwise fetched from the internet.
LISTS = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES"
ENV = {f"LITELLM_LOCAL_{name}": "True" for name in LISTS.split()} | {
    "LITELLM_TELEMETRY_DISABLED": "true"
}


def version():
    return pinned(NAME, "litellm")


def cut_short(request):
    if request.number % 2 and request.body.get("stream"):
        return Case("cut", request.api, tokens(request.api, 5, finish=None, start=1), then="reset")


def without_usage(request):
    if request.generates and request.body.get("stream"):
        # One token here, and several to the tokenizer with which LiteLLM makes up a count.
        steps = tokens(request.api, asked_tokens(request.body), " xqzzy", start=1)
        return Case("no usage", request.api, [*steps, (steps[-1][0], DONE)])


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp(NAME), free_port()
    mocks = {
        "timed": Mock(on_time),
        "bystander": Mock(),
        "limited": Mock(),
        "cut": Mock(cut_short),
        "uncounted": Mock(everything=without_usage),
    }
    deployments = {
        name: {"model": "hosted_vllm/mock", "api_base": f"{mock.url}/v1", "api_key": "none"}
        for name, mock in mocks.items()
    }
    deployments["limited"]["rpm"] = 12
    config = {
        "model_list": [{"model_name": n, "litellm_params": d} for n, d in deployments.items()],
        "router_settings": {"optional_pre_call_checks": ["enforce_model_rate_limits"]},
        "litellm_settings": {"callbacks": ["prometheus"]},
        "general_settings": {"master_key": KEY},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    command = f"{program(NAME, 'litellm')} --config config.yaml --host 127.0.0.1 --port {port}"
    with serving(command, folder, port, ENV):
        yield SimpleNamespace(url=f"http://127.0.0.1:{port}", **mocks)
    for mock in mocks.values():
        mock.close()


@pytest.fixture
def measure(dyno, proxy):
    def measure(model, flags="", key=KEY):
        env = {"OPENAI_API_KEY": key} if key else {}
        return dyno.run(proxy.url, f"{LOAD} --model {model} {flags}", env=env)

    return measure


@pytest.mark.parametrize("api", APIS)
def test_figures_are_the_mocks(proxy, measure, tabulate, api):
    run = tabulate(measure("timed", f"--api {api}"))
    check_counts(run)
    check_times(run, added_ms=80)
    assert proxy.timed.loaded[-1].body["ignore_eos"]


def test_it_is_recognised(measure):
    assert measure("timed", "--requests 1").result["server"]["engine"] == "litellm"


def test_no_other_model_is_made_to_generate(proxy, measure):
    # Its /health generates on every deployment, each of which may be billed.
    before = len(proxy.bystander.requests)
    measure("timed", "--requests 1").succeeded()
    assert [r.path for r in proxy.bystander.requests[before:] if r.generates] == []


@pytest.mark.parametrize("key", [None, "sk-wrong"])
def test_a_bad_key_is_named(measure, key):
    measure("timed", key=key).refused("401", "OPENAI_API_KEY")


def test_an_unknown_model_is_named(measure):
    measure("nope").refused("Invalid model name", "--model")


def test_a_rate_limit_fails_requests(measure):
    # Over twice the limit, which starts afresh each minute.
    run = measure("limited", "--requests 30 --warmup 0")
    assert run.status == 3 and "429" in run.finding("requests-failed")["message"]


@pytest.mark.parametrize("api", APIS)
def test_a_stream_cut_behind_it_is_a_failure(measure, api):
    # The proxy ends it in good order, with status 200 and [DONE].
    run = measure("cut", f"--api {api} --warmup 0")
    assert (run.status, run.point["requests"]["failed"]) == (3, REQUESTS // 2)


def test_counts_that_it_made_up_do_not_pass_unremarked(measure):
    run = measure("uncounted", "--api chat").succeeded()
    assert run.checks
