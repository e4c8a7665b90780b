import ssl
import subprocess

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
