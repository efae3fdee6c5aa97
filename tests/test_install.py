"""The package as users install it, in a new environment outside the checkout."""

import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import DATA, ROOT, SMALL_FIT, environment, latest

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


@pytest.mark.skipif(not find_spec("uv"), reason="no uv: run ./submit.sh extras")
@pytest.mark.parametrize(
    "kind, installer",
    [
        ("wheel", "uv"),
        *(
            pytest.param(*pair, marks=pytest.mark.slow)
            for pair in [("wheel", "pip"), ("git", "uv"), ("git", "pip")]
        ),
    ],
)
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
    assert any(tmp_path.glob("venv/lib/*/site-packages/ptem_spark/py.typed"))
    shutil.rmtree(tmp_path / "venv")
