"""No file of the user's is replaced, no job's record is lost, and no error is passed over."""

import json

import pytest

from support.harness import SMALL, free_port, strict_json
from support.results import write_run

QUICK = f"--concurrency 1 --requests 2 --warmup 0 --power none {SMALL}"
COMMANDS = {
    "run": f"run --url {{url}} --out mine {QUICK}",
    "cases": f"run --url {{url}} --out mine {QUICK} --seed '${{{{N}}}}' --vary N=1,2",
    "phases": "phases --url {url} --out mine --input-tokens 8,16 --batch 2 --rounds 1 --power none",
    "monitor": "monitor --power none --out mine -- true",
}
JOBS = 16


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine").mkdir()
    return tmp_path / "mine"


@pytest.mark.parametrize("name", ["report.html", "command.json", "result.json", "telemetry.csv"])
@pytest.mark.parametrize("command", COMMANDS)
def test_out_refuses_a_folder_where_it_would_replace_a_file(dyno, mock, mine, command, name):
    (mine / name).write_text("MINE")
    server = mock()
    dyno(COMMANDS[command].format(url=server.url)).refused("mine", "--out")
    assert contents(mine) == {name: "MINE"} and not server.loaded


def test_nor_does_it_write_through_a_link(dyno, mock, mine, tmp_path):
    (mine / "report.html").symlink_to(tmp_path / "not-there-yet.html")
    dyno(COMMANDS["run"].format(url=mock().url)).refused("report.html")
    assert (mine / "report.html").is_symlink() and not (mine / "report.html").exists()


def test_a_file_in_one_cases_folder_is_kept(dyno, mock, mine):
    (mine / "N=2").mkdir()
    (mine / "N=2" / "report.html").write_text("MINE")
    run = dyno(COMMANDS["cases"].format(url=mock().url))
    assert run.status >= 2 and "report.html" in run.stderr
    assert contents(mine / "N=2") == {"report.html": "MINE"}


def test_other_files_may_share_the_folder(dyno, mock, mine):
    own = dict.fromkeys(["notes.txt", "report.html.tmp", "result.json.tmp", "server.log"], "MINE")
    for name, text in own.items():
        (mine / name).write_text(text)
    run = dyno(COMMANDS["run"].format(url=mock().url))
    run.folder = mine
    assert run.succeeded() and contents(mine).items() >= own.items()


def test_a_run_that_the_last_release_began_can_be_resumed(dyno, mock):
    first = dyno.run(mock().url, f"{QUICK} --repeats 2").succeeded()
    first.result["plan"]["block-tokens"] = "512"  # 0.1.0 saved this default in every plan
    first.result.update(status="interrupted", points=first.points[:1])
    (first.folder / "result.json").write_text(json.dumps(first.result))
    run = dyno(f"run --resume {first.folder}")
    assert run.status != 2, run.stderr
    run.folder = first.folder
    assert [point["repeat"] for point in run.succeeded().points] == [1, 2]


def test_monitor_keeps_the_result_that_its_command_wrote(dyno, mine):
    run = dyno("monitor --power none --out mine -- sh -c 'printf MINE >mine/result.json; exit 7'")
    assert run.status == 7 and (mine / "result.json").read_text() == "MINE"
    (ours,) = mine.glob("llmdyno-result-*.json")
    assert strict_json(ours.read_text())["exit_status"] == 7 and ours.name in run.stderr


@pytest.mark.parametrize("exists", [False, True], ids=["new-file", "old-file"])
def test_jobs_that_record_into_one_baseline_at_once_all_succeed(dyno, tmp_path, exists):
    (tmp_path / "stored").mkdir()
    runs = {f"p{i}": write_run(tmp_path / f"p{i}", ttft_ms=100 + i) for i in range(JOBS)}
    lines = [f"baseline {run} stored/b.json --platform {name}" for name, run in runs.items()]
    if exists:
        assert dyno(lines.pop()).status == 0
    jobs = [dyno.start(line) for line in lines]
    assert {job.finish().status for job in jobs} == {0}
    ((name, text),) = contents(tmp_path / "stored").items()
    first_ttfts = {
        platform: next(iter(figures["cases"]["default"]["points"].values()))["ttft_ms.p50"][0]
        for platform, figures in strict_json(text)["platforms"].items()
    }
    assert name == "b.json" and first_ttfts == {f"p{i}": 100 + i for i in range(JOBS)}


def test_jobs_that_append_to_one_result_at_once_all_survive(dyno, mock, mine):
    # A long file takes long enough to rewrite that the jobs meet there.
    earlier = json.dumps({"job": "earlier", "note": "x" * 8_000_000})
    (mine / "r.json").write_text(earlier)
    line = f"bench serve --port {mock().port} --num-prompts 1 --input-len 8 --output-len 6"
    line += " --append-result --result-dir mine --result-filename r.json"
    jobs = [dyno.start(f"{line} --metadata job={i}") for i in range(JOBS)]
    assert all("the result is in" in job.finish().stderr for job in jobs)
    first, *added = (mine / "r.json").read_text().splitlines()
    assert sorted(int(strict_json(result)["job"]) for result in added) == list(range(JOBS))
    assert first == earlier and [path.name for path in mine.iterdir()] == ["r.json"]


@pytest.mark.parametrize("word", ["--np=${NP:-${OTHER}}", "${NP:-{4}}"])
def test_a_malformed_variable_does_not_cut_the_servers_command_short(dyno, tmp_path, word):
    flags = f"--vary NP=1,2 --seed '${{NP}}' --ready-timeout 1s -- touch launched '{word}' last"
    dyno.run(f"http://127.0.0.1:{free_port()}", flags).refused(word, "${NAME:-default}")
    assert not (tmp_path / "launched").exists()


@pytest.mark.parametrize(
    "variable, phrase", [("${NOT_SET}", "${NOT_SET} is not set"), ("${A:-${B}}", "${NAME}")]
)
@pytest.mark.parametrize(
    "line",
    [
        "command: serve VARIABLE last",
        "command: [serve, 'VARIABLE', last]",
        "model: VARIABLE",
        "concurrency: [1, 'VARIABLE']",
        "header: {X-Team: 'VARIABLE'}",
        "env: {FIRST: 'VARIABLE', LAST: 1}",
        "extra-body: {stop: [a, 'VARIABLE'], top_k: 1}",
        "cases: {a: {seed: 1}, b: {seed: 'VARIABLE'}}",
    ],
)
def test_an_error_in_a_plans_variable_is_named_with_its_line(
    dyno, tmp_path, line, variable, phrase
):
    server = "" if line.startswith("command") else "command: serve\n"
    plan = f"url: http://127.0.0.1:{free_port()}\n{line.replace('VARIABLE', variable)}\n{server}"
    (tmp_path / "plan.yaml").write_text(plan)
    dyno("run plan.yaml --dry-run").refused("plan.yaml, line 2", phrase)
