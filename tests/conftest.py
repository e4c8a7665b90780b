import functools
import os
import ssl
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support.harness", "support.lockstep")

from support.harness import MOST_CASES_ON_THE_CLOCK, Dyno, is_on_the_clock, retries  # noqa: E402
from support.lockstep import Lockstep  # noqa: E402
from support.mock import Mock  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--retries-file", type=Path, help="also write the count of retries here")


def limit_retrying_cases(session, items):
    count = sum(is_on_the_clock(item.function) for item in items)
    if count > MOST_CASES_ON_THE_CLOCK:
        message = (
            f"{count} cases are @on_the_clock, and at most {MOST_CASES_ON_THE_CLOCK} may be; "
            "see support/lockstep.py and support/replay.py for tests that need no retry"
        )
        report = pytest.CollectReport("tests", "failed", message, [])
        session.ihook.pytest_collectreport(report=report)
        items.clear()


@pytest.hookimpl(tryfirst=True)  # before -k and --deselect leave cases out
def pytest_collection_modifyitems(session, items):
    limit_retrying_cases(session, items)
    # Those on the clock and the long ones mostly sleep. Run first, they have the cores to
    # themselves, and none is left running alone at the end.
    items.sort(
        key=lambda item: (not is_on_the_clock(item.function), not item.get_closest_marker("long"))
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    # xdist carries a report's attributes from its workers to the summary.
    report.retries = retries.copy()
    retries.clear()
    if report.skipped and os.environ.get("REQUIRE_EVERY_TEST"):
        report.outcome = "failed"
        report.longrepr = f"REQUIRE_EVERY_TEST is set, and this was skipped: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter):
    retried = {}
    for reports in terminalreporter.stats.values():
        for report in reports:
            for reason in getattr(report, "retries", []):
                retried.setdefault(report.nodeid, []).append(reason)
    lines = [f"timing retries: {sum(map(len, retried.values()))}"]
    lines += [f"  {len(why)} in {test}: {why[0][:100]}" for test, why in sorted(retried.items())]
    terminalreporter.write_line(summary := "\n".join(lines))
    # ctest hides what a passing test prints, and shows this file at its end.
    if path := terminalreporter.config.getoption("--retries-file"):
        path.write_text(f"{path.stem}: {summary}\n")


@pytest.fixture
def dyno(tmp_path):
    dyno = Dyno(tmp_path)
    yield dyno
    dyno.close()


@pytest.fixture
def mock():
    mocks = []

    def start(*args, kind=Mock, **kwargs):
        mocks.append(kind(*args, **kwargs))
        return mocks[-1]

    yield start
    for each in mocks:
        each.close()


@pytest.fixture
def lockstep(mock):
    return functools.partial(mock, kind=Lockstep)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        "-subj /CN=test -addext subjectAltName=DNS:localhost,DNS:model.test -keyout key -out pem"
    )
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "pem", folder / "key")
    return context, folder / "pem"
