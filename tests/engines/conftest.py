"""The table that ends the job."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("programs")

ROWS = [("program", "version", "API", "recognised as", "ok", "TTFT p50", "TPOT p50", "findings")]


@pytest.fixture(scope="session", autouse=True)
def only_on_loopback():
    if "LLMDYNO_ENGINES" not in os.environ:
        pytest.skip("./dev engines runs these")
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "these need the network namespace that ./dev engines makes"


@pytest.fixture
def tabulate(request):
    """Call it before asserting, so that a run which fails its test is shown too."""

    def tabulate(run):
        name, version = request.module.NAME, request.module.version()
        point, server = run.point, run.result["server"]
        ok, failed = point["requests"]["ok"], point["requests"]["failed"]
        times = [f"{point[k]['p50']:.1f} ms" if point[k] else "-" for k in ("ttft_ms", "tpot_ms")]
        findings = ", ".join(finding["check"] for finding in point["findings"]) or "none"
        counts = f"{ok}/{ok + failed}"
        ROWS.append((name, version, server["api"], server["engine"], counts, *times, findings))
        assert server["version"] in (None, version)
        return run

    return tabulate


def pytest_unconfigure(config):
    """Later than the terminal summary, so that failures do not push the table away."""
    if len(ROWS) > 1:
        widths = [max(map(len, column)) for column in zip(*ROWS, strict=True)]
        print()
        for row in ROWS:
            print("  ".join(map(str.ljust, row, widths)).rstrip())
