"""No flag is dropped in silence: neither one with no effect, nor the first of two."""

import pytest

from support.harness import SMALL, free_port

QUICK = f"--requests 2 --warmup 0 --window whole --power none {SMALL}"
SERVER = "-- touch launched"


@pytest.fixture
def attempt(dyno, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(f'{{"prompt": "Say {name}."}}\n')

    def attempt(flags, scheme="http"):
        run = dyno(f"run --url {scheme}://127.0.0.1:{free_port()} --ready-timeout 1s {flags}")
        assert not (tmp_path / "launched").exists()
        return run

    return attempt


@pytest.mark.parametrize(
    "flag, idle, working",
    [
        ("--rounds 2", "--concurrency 1", "--batch 1"),
        ("--speed 2", "--concurrency 1", None),
        ("--trace-unit s", "--concurrency 1", None),
        ("--shuffle", "", "--dataset a"),
        ("--max-repeats 6", "", None),
        ("--salt x", "--dataset a --no-salt", "--dataset a"),
        ("--warmup-batch 2", "--batch 2 --warmup 0", "--batch 2 --warmup 1"),
        ("--relaunch", "", "--repeats 2"),
        ("--relaunch", "--repeats 1", "--find-max --slo ttft=1s"),
        ("--rank-timeout 5s", "", None),
        ("--gpus 0", "--power none", ""),
        ("--power-interval 50ms", "--power none", ""),
        ("--gpu-hour-price 2", "--power none", "--power none --gpu-count 1"),
        ("--length-field max_tokens", "--api embeddings", "--api chat"),
        ("--template-on-top", "--dataset a", "--dataset a --input-tokens 32"),
        ("--longest-row 64:64", "--dataset a --input-tokens 32", "--dataset a"),
        ("--start staggered", "--batch 2", "--concurrency 2"),
        ("--start staggered", "--rate 5 --window whole", "--find-max --slo ttft=1s"),
        ("--precision 1%", "--batch 2", "--concurrency 2"),
        ("--precision 1%", "--window whole", "--rate 5"),
        ("--precision 1%", "--duration 5s", None),
        ("--precision 1%", "--find-max --slo ttft=1s", None),
        ("--exact-rate", "--rate 5 --arrivals constant", "--rate 5"),
    ],
)
def test_a_flag_is_refused_only_where_it_has_no_effect(attempt, flag, idle, working):
    attempt(f"{flag} {idle} {SERVER}").refused(flag.split()[0])
    if working is not None:
        run = attempt(f"--dry-run {flag} {working} {SERVER}")
        assert run.status == 0, run.stderr


@pytest.mark.parametrize("share", ["0", "100%", "2"])
def test_a_precision_is_a_share_above_nothing_and_below_all(attempt, share):
    attempt(f"--dry-run --precision {share}").refused("--precision", "such as 2%")


@pytest.mark.parametrize("flags", ["--requests 5", "--batch 2", "--window whole"])
def test_a_plans_start_and_precision_give_way_to_flags(attempt, tmp_path, flags):
    (tmp_path / "plan.yaml").write_text("concurrency: 2\nstart: staggered\nprecision: 1%\n")
    run = attempt(f"plan.yaml --dry-run {flags}")
    assert run.status == 0, run.stderr


def test_a_ca_file_needs_an_https_url(attempt, certificate):
    flags = f"--dry-run --ca-file {certificate[1]}"
    attempt(flags).refused("--ca-file has no effect", "https")
    assert attempt(flags, "https").status == 0


def test_json_is_refused_beside_another_format(attempt):
    attempt("--dry-run --json --format junit --baseline b.json").refused("--json has no effect")


def test_an_effect_in_any_one_run_is_enough(attempt):
    flags = "--dry-run --rate 5 --exact-rate --arrivals '${KIND}' --vary KIND=constant"
    attempt(flags).refused("--exact-rate has no effect")
    assert attempt(f"{flags},poisson").status == 0


def test_a_plan_may_hold_only_what_another_run_of_it_could_use(attempt, tmp_path):
    plan = "rate: 5\narrivals: constant\npower: none\ngpus: 0\nmax-repeats: 9\nrelaunch: true\n"
    (tmp_path / "plan.yaml").write_text(plan)
    assert attempt(f"plan.yaml --dry-run {SERVER}").status == 0
    (tmp_path / "plan.yaml").write_text(plan + "exact-rate: true\n")
    attempt(f"plan.yaml {SERVER}").refused("plan.yaml, line 7", "exact-rate has no effect")


@pytest.mark.parametrize(
    "flag, first, second, remedy",
    [
        ("--dataset", "a", "b", "--vary"),
        ("--concurrency", "1", "8", "commas"),
        ("--rate", "1", "8", "commas"),
        ("--model", "7b", "70b", "give it once"),
        ("--slo", "ttft=1s", "tpot=50ms", "give it once"),
        ("--extra-body", """'{"top_k": 1}'""", """'{"top_p": 1}'""", "all of its fields"),
    ],
)
def test_a_second_value_that_would_replace_the_first_is_refused(
    attempt, flag, first, second, remedy
):
    attempt(f"{flag} {first} {flag}={second} {SERVER}").refused(f"{flag} is given twice", remedy)
    assert attempt(f"--dry-run {flag} {first} {flag} {first}").status == 0


def test_a_number_keeps_its_last_value_with_a_note(dyno, mock):
    server = mock()
    run = dyno.run(server.url, f"--concurrency 1 {QUICK} --output-tokens 9").succeeded()
    assert [request.body["max_tokens"] for request in server.loaded] == [9, 9]
    (note,) = [line for line in run.stderr.splitlines() if "--output-tokens" in line]
    assert "9" in note


def test_urls_and_headers_add_up(dyno, mock):
    first, second = mock(), mock()
    flags = f"--url {second.url} --header 'X-A: 1' --header 'X-B: 2' --concurrency 2 {QUICK}"
    dyno.run(first.url, flags).succeeded()
    for server in first, second:
        assert server.loaded[0].headers.items() >= {"x-a": "1", "x-b": "2"}.items()


def test_in_bench_serve_the_last_value_wins(dyno, mock, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.jsonl").write_text(f'{{"prompt": "Say {name}."}}\n' * 3)
    server = mock()
    flags = f"bench serve --port {server.port} --dataset-name custom --custom-output-len 6"
    for name, number in ("a", 1), ("b", 3):
        flags += f" --dataset-path {name}.jsonl --num-prompts {number} --max-concurrency {number}"
        flags += f""" --model {name} --extra-body '{{"{name}": 1}}' --request-rate {number}00"""
    run = dyno(flags)
    assert len(server.loaded) == 3, run.stderr
    for body in (request.body for request in server.loaded):
        assert (body["model"], body["b"], "a" in body) == ("b", 1, False) and "Say b." in str(body)
