import pytest

pytest.register_assert_rewrite("support.harness")

from support.harness import Dyno  # noqa: E402
from support.mock import Mock  # noqa: E402


@pytest.fixture
def dyno(tmp_path):
    dyno = Dyno(tmp_path)
    yield dyno
    dyno.close()


@pytest.fixture
def mock():
    mocks = []

    def start(*args, **kwargs):
        mocks.append(Mock(*args, **kwargs))
        return mocks[-1]

    yield start
    for each in mocks:
        each.close()
