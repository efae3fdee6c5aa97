"""The package as users install it, in a new environment outside the checkout."""

import shutil
import subprocess
import sys
import zipfile
from importlib.util import find_spec

import pytest

from tests.support import DATA, ROOT, SMALL_FIT, environment, latest

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not find_spec("uv"), reason="no uv: run ./submit.sh extras"),
]
UV = (sys.executable, "-m", "uv")


def call(*command, cwd):
    variables = environment()
    variables.pop("PYTHONPATH", None)
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def package(kind, folder):
    """Built from a copy, since a build leaves files in its source."""
    source = folder / "source"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info"))
    if kind == "wheel":
        call(sys.executable, "-m", "build", "--installer", "uv", source, cwd=folder)
        return next((source / "dist").glob("*.whl"))
    author = ("-c", "user.name=tests", "-c", "user.email=tests@example.invalid")
    for step in (["init"], ["add", "."], ["commit", "--message", "Copy"]):
        call("git", *author, *step, cwd=source)
    return f"git+{source.as_uri()}"


def test_the_wheel_has_every_file_of_the_package(tmp_path):
    files = (path for path in (ROOT / "ptem_spark").rglob("*") if path.is_file())
    expected = {str(path.relative_to(ROOT)) for path in files if "__pycache__" not in path.parts}
    assert expected - set(zipfile.ZipFile(package("wheel", tmp_path)).namelist()) == set()


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["pip", "uv"])
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_package_fits_a_site(forum, tmp_path, kind, installer):
    python = tmp_path / "venv" / "bin" / "python"
    call(
        sys.executable, "-m", "venv", *["--without-pip"] * (installer == "uv"), "venv", cwd=tmp_path
    )
    install = {
        "pip": (python, "-m", "pip", "install"),
        "uv": (*UV, "pip", "install", "--python", python),
    }
    call(*install[installer], package(kind, tmp_path), cwd=tmp_path)
    shutil.rmtree(tmp_path / "source")
    beer = DATA / "beer-2020.7z"
    site = (beer, "--topics", "10") if beer.exists() else (forum, *SMALL_FIT)
    call(python.with_name("ptem"), "fit", *site, "--output", "out", cwd=tmp_path)
    assert (latest(tmp_path / "out") / "report.html").exists()
    shutil.rmtree(tmp_path / "venv")
