"""What `./dev package` made, unpacked and used away from the checkout."""

import base64
import csv
import gzip
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support import harness
from support.harness import ROOT, SMALL, free_port, stand_in

BUILD = Path(harness.PROGRAM).parent
NVML = stand_in("nvidia-ml")
DOCS = "share/doc/llmdyno"
NEWEST_GLIBC = (2, 34)
REPORT_FILES = ["report.html", "result.json"]
every_way = pytest.mark.parametrize("way", ["cmake", "deb", "tarball", "wheel"])


def output(*words, **options):
    return subprocess.check_output(words, text=True, **options)


def package(pattern):
    (path,) = (BUILD / "dist").glob(pattern)
    return path


def needed(program):
    """Its shared libraries, but for the loader, which only some architectures list."""
    return set(re.findall(r"\(NEEDED\).*\[(?!ld-linux)(.*)\]", output("readelf", "-d", program)))


def owner(library):
    path = f"*/{os.uname().machine}-linux-gnu/{library}"
    return output("dpkg-query", "--search", path).split(":")[0]


def pip(environment, *words, **options):
    """The tests' own pip, on a fresh virtual environment that has nothing else."""
    if not environment.exists():
        output(sys.executable, "-m", "venv", "--without-pip", environment)
    command = sys.executable, "-m", "pip", "--python", environment, *words
    return subprocess.run(command, text=True, capture_output=True, **options)


@pytest.fixture(scope="module")
def prefixes(tmp_path_factory):
    top = tmp_path_factory.mktemp("installed")
    output("cmake", "--install", BUILD, "--prefix", top / "cmake")
    output("dpkg-deb", "--extract", package("*.deb"), top / "deb")
    output("tar", "-xf", package("*.tar.gz"), "-C", top)
    (tarball,) = top.glob("llmdyno-*")
    installed = pip(top / "venv", "install", "--no-index", package("*.whl"))
    assert installed.returncode == 0, installed.stderr
    return dict(cmake=top / "cmake", deb=top / "deb/usr", tarball=tarball, wheel=top / "venv")


@pytest.fixture
def use(monkeypatch):
    return lambda program: monkeypatch.setattr(harness, "PROGRAM", str(program))


@pytest.fixture
def portable(prefixes, tmp_path, use):
    """The tarball's program with nothing beside it, as in an engine's container."""
    program = shutil.copy(prefixes["tarball"] / "bin/llmdyno", tmp_path)
    use(program)
    return program


@every_way
def test_the_demo_sweep_writes_its_report(prefixes, way, dyno, use):
    program, port = prefixes[way] / "bin/llmdyno", free_port()
    use(program)
    url = f"http://127.0.0.1:{port}"
    run = dyno.run(
        url,
        f"--concurrency 1,2,4,8,16,32,64 {SMALL} --requests 2x --warmup 1x --seed 1 "
        f"--power dcgm={url}/dcgm/metrics -- {program} sim --port {port} --load-time 0",
    ).succeeded()
    assert len(run.points) == 7
    for name in REPORT_FILES:
        assert (run.folder / name).stat().st_size


@every_way
def test_the_documents_come_along(prefixes, way):
    prefix = prefixes[way]
    program = prefix / "bin/llmdyno"
    for pattern in "README.md", "docs/*.*", "examples/*.*", "schema/*.*":
        for file in ROOT.glob(pattern):
            assert (prefix / DOCS / file.relative_to(ROOT)).read_bytes() == file.read_bytes()
    with gzip.open(prefix / "share/man/man1/llmdyno.1.gz", "rt") as page:
        assert page.read() == output(program, "--man")
    completion = prefix / "share/bash-completion/completions/llmdyno"
    assert completion.read_text() == output(program, "--completion")
    assert "Chart.js Contributors" in (prefix / DOCS / "notices/libjs-chart.js").read_text()


def test_the_deb_depends_on_just_what_it_loads(prefixes):
    depends = output("dpkg-deb", "--field", package("*.deb"), "Depends")
    owners = {owner(library) for library in needed(prefixes["deb"] / "bin/llmdyno")}
    assert {each.split()[0] for each in depends.split(",")} == owners
    assert any(each.startswith("libssl") for each in owners), "it must get the system's fixes"


def test_the_portable_program_needs_only_an_old_glibc(portable):
    assert needed(portable) == {"libc.so.6", "libm.so.6"}
    versions = re.findall(r"Name: (\S+)", output("readelf", "--version-info", portable))
    assert versions
    for version in versions:
        numbers = re.fullmatch(r"GLIBC_([\d.]+)", version)
        assert numbers and tuple(map(int, numbers[1].split("."))) <= NEWEST_GLIBC, [
            f"build on Debian 12 or Ubuntu 22.04, and avoid what needs {version}:",
            *re.findall(rf"(\w+)@{version}\b", output("readelf", "-W", "--dyn-syms", portable)),
        ]


def test_the_tarball_has_a_notice_for_each_library(prefixes, portable):
    notices = prefixes["tarball"] / DOCS / "notices"
    contained = needed(prefixes["deb"] / "bin/llmdyno") - needed(portable)
    assert contained
    for library in contained:
        notice = Path(f"/usr/share/doc/{owner(library)}/copyright").read_bytes()
        assert notice in [file.read_bytes() for file in notices.iterdir()], library
    assert "Apache License" in (notices / "Apache-2.0").read_text()
    assert "LESSER GENERAL PUBLIC LICENSE" in (notices / "LGPL-2.1").read_text()


def test_the_wheel_has_the_tarballs_files_and_no_python(prefixes):
    def files(prefix):
        found = [prefix / "bin/llmdyno", *filter(Path.is_file, (prefix / "share").rglob("*"))]
        return {file.relative_to(prefix): file.read_bytes() for file in found}

    assert files(prefixes["wheel"]) == files(prefixes["tarball"])
    (site,) = prefixes["wheel"].glob("lib/*/site-packages")
    version = output(prefixes["wheel"] / "bin/llmdyno", "--version").split()[1]
    assert [path.name for path in site.iterdir()] == [f"llmdyno-{version}.dist-info"]


def test_the_wheels_record_is_true():
    with zipfile.ZipFile(package("*.whl")) as wheel:
        (record,) = (name for name in wheel.namelist() if name.endswith("/RECORD"))
        rows = list(csv.reader(wheel.read(record).decode().splitlines()))
        assert sorted(row[0] for row in rows) == sorted(wheel.namelist())
        for name, digest, size in (row for row in rows if row[0] != record):
            content = wheel.read(name)
            expected = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            assert (digest, int(size)) == (f"sha256={expected.decode()}", len(content))


def test_auditwheel_gives_the_wheel_the_tag_that_it_has():
    wheel = package("*.whl")
    audit = json.loads(output(sys.executable, "-m", "auditwheel", "show", "--json", wheel))
    assert wheel.stem.endswith(f"-py3-none-{audit['overall_tag']}") and not audit["external_libs"]


@pytest.fixture
def from_git(tmp_path):
    """Installs from a repository of the checkout's files, with a script in place of cmake."""
    repository, cmake = tmp_path / "repository", tmp_path / "tools/cmake"
    shutil.copytree(ROOT / "cmake", repository / "cmake")
    for name in "pyproject.toml", "README.md":
        shutil.copy(ROOT / name, repository)
    for step in "init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm a --no-gpg-sign":
        output("git", *step.split(), cwd=repository)
    cmake.parent.mkdir()

    def install(script):
        cmake.write_text(f"#!/bin/sh\n{script}\n")
        cmake.chmod(0o755)
        env = os.environ | {"PATH": f"{cmake.parent}:{os.environ['PATH']}"}
        return pip(tmp_path / "venv", "install", "--no-index", f"git+file://{repository}", env=env)

    return install


def test_a_git_url_gives_the_same_program(from_git, prefixes, tmp_path):
    # To spare a second compilation, the backend's folder gets this build's configuration, and its
    # target must be one that this build has.
    installed = from_git(f"""case $1 in
        -S) cp {BUILD}/CMakeCache.txt {BUILD}/cmake_install.cmake "$4" ;;
        --build) {shutil.which("cmake")} --build {BUILD} --target "$4" -- -t query ;;
        *) exec {shutil.which("cmake")} "$@" ;;
        esac""")
    assert installed.returncode == 0, installed.stderr
    program = (prefixes["tarball"] / "bin/llmdyno").read_bytes()
    assert (tmp_path / "venv/bin/llmdyno").read_bytes() == program


def test_a_git_url_says_how_to_get_a_missing_library(from_git):
    installed = from_git("exit 1")
    assert installed.returncode and "./dev libraries" in installed.stderr


def test_the_instructions_relink_it_with_a_changed_libcsv(prefixes, tmp_path, dyno, use):
    folder = shutil.copytree(prefixes["tarball"] / DOCS / "relink", tmp_path / "relink")
    unpack, link = (folder / "README.md").read_text().split("```")[1].splitlines()[1:]
    output(unpack, shell=True, cwd=folder)
    source = folder / "libcsv/libcsv.c"
    changed = re.sub(r"\ncsv_init\(.*\n\{", r"\g<0> exit(42);", source.read_text())
    source.write_text(changed)
    output(link, shell=True, cwd=folder)
    (tmp_path / "log.csv").write_text("timestamp, power.draw [W]\n2027/01/31 14:05:00.000, 100 W\n")
    use(folder / "llmdyno")
    assert dyno("energy log.csv").status == 42


def test_the_portable_program_loads_a_vendors_library(portable, dyno):
    run = dyno.start(
        "monitor --power nvml --gpus all -- true",
        with_out=True,
        env={"LD_LIBRARY_PATH": NVML, "STAND_IN_GPUS": "1"},
    ).finish()
    assert run.status == 0, run.stderr


@pytest.fixture
def on_a_system(portable, mock, certificate, tmp_path, use, dyno):
    """Asks a TLS server for a generation, from a mount namespace with other system files."""
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("this user cannot make a mount namespace")
    root = tmp_path / "root"

    def wait(files, **variables):
        names = {"etc/hosts": "127.0.0.1 localhost\n", "etc/nsswitch.conf": "hosts: files\n"}
        (root / "usr/lib/ssl").mkdir(parents=True)
        for path, text in (names | files).items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        settings = " ".join(f"{name}={value}" for name, value in variables.items())
        script = (
            f"mount --bind {root}/usr/lib/ssl /usr/lib/ssl && mount -n --bind {root}/etc /etc && "
            f"exec env -i {settings} {portable} wait "
            f"--url https://localhost:{mock(tls=certificate[0]).port}"
        )
        use("unshare")
        return dyno(f"-rm sh -c {shlex.quote(script)}")

    return wait


RHEL_BUNDLE = "etc/pki/tls/certs/ca-bundle.crt"
BUNDLES = [
    "usr/lib/ssl/cert.pem",
    "etc/ssl/certs/ca-certificates.crt",
    RHEL_BUNDLE,
    "etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "etc/ssl/ca-bundle.pem",
]
# Red Hat's own property, and a provider that no other build of OpenSSL has.
RHEL_CONFIGURATION = """
openssl_conf = init
config_diagnostics = 1
[init]
providers = providers
alg_section = evp_properties
[providers]
fips = fips
[fips]
activate = 1
[evp_properties]
rh-allow-sha1-signatures = yes
default_properties = fips=yes
"""


@pytest.mark.parametrize("bundle", BUNDLES)
def test_each_systems_certificates_are_found(on_a_system, certificate, bundle):
    waited = on_a_system({bundle: certificate[1].read_text()})
    assert waited.status == 0, waited.stderr


def test_a_system_with_no_certificates_trusts_nobody(on_a_system):
    on_a_system({}).refused("not trusted")


def test_ssl_cert_file_is_trusted(on_a_system, certificate):
    waited = on_a_system({}, SSL_CERT_FILE=certificate[1])
    assert waited.status == 0, waited.stderr


def test_ssl_cert_dir_is_trusted(on_a_system, certificate):
    name = output("openssl", "x509", "-noout", "-hash", "-in", certificate[1]).strip()
    waited = on_a_system(
        {f"etc/mine/{name}.0": certificate[1].read_text()}, SSL_CERT_DIR="/etc/mine"
    )
    assert waited.status == 0, waited.stderr


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "SSL_CERT_DIR"])
def test_either_variable_ends_the_search(on_a_system, certificate, variable):
    files = {RHEL_BUNDLE: certificate[1].read_text()}
    on_a_system(files, **{variable: "/etc/nothing"}).refused("not trusted")


@pytest.mark.parametrize("variables", [{}, {"OPENSSL_CONF": "/etc/pki/tls/openssl.cnf"}])
def test_the_hosts_openssl_cnf_is_ignored(on_a_system, certificate, variables):
    places = "usr/lib/ssl/openssl.cnf", "etc/pki/tls/openssl.cnf"
    files = dict.fromkeys(places, RHEL_CONFIGURATION) | {RHEL_BUNDLE: certificate[1].read_text()}
    waited = on_a_system(files, **variables)
    assert waited.status == 0, waited.stderr


def test_the_deb_obeys_openssl_cnf_and_explains_a_bad_one(prefixes, tmp_path, dyno, use, mock):
    (tmp_path / "openssl.cnf").write_text(RHEL_CONFIGURATION)
    use(prefixes["deb"] / "bin/llmdyno")
    waited = dyno(
        f"wait --url https://localhost:{mock().port}", env={"OPENSSL_CONF": "openssl.cnf"}
    )
    waited.refused("openssl.cnf")
