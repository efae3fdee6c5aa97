"""The driver's pod, as a real API server on loopback admits it. Nothing runs the pod."""

import json
import shutil
import ssl
import subprocess
from contextlib import ExitStack, suppress
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.cluster import HOST, free_port, kill_tree, wait_until
from tests.support import ROOT, submit

TOKEN = "dummy-token"


@pytest.fixture
def api_server(tmp_path):
    if not all(map(shutil.which, ("etcd", "kube-apiserver"))):
        pytest.skip("it needs etcd and kube-apiserver on the PATH")
    store, peers, port = f"http://{HOST}:{free_port()}", f"http://{HOST}:{free_port()}", free_port()
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "key").write_bytes(key)
    (tmp_path / "tokens").write_text(f"{TOKEN},test,test,system:masters")
    programs = {
        "etcd": {
            "listen-client-urls": store,
            "advertise-client-urls": store,
            "listen-peer-urls": peers,
        },
        "kube-apiserver": {
            "etcd-servers": store,
            "secure-port": port,
            "cert-dir": ".",
            "token-auth-file": "tokens",
            "bind-address": HOST,
            "advertise-address": HOST,
            "endpoint-reconciler-type": "none",
            **{
                f"service-account-{name}": "key"
                for name in ("key-file", "signing-key-file", "issuer")
            },
            "disable-admission-plugins": "ServiceAccount",
        },
    }

    def get(path):
        trusting = HTTPSHandler(
            context=ssl.create_default_context(cafile=tmp_path / "apiserver.crt")
        )
        request = Request(
            f"https://{HOST}:{port}{path}", headers={"Authorization": f"Bearer {TOKEN}"}
        )
        with suppress(OSError), build_opener(ProxyHandler({}), trusting).open(request) as answer:
            return json.load(answer)

    with ExitStack() as running, (tmp_path / "log").open("w") as log:
        for program, flags in programs.items():
            command = [program, *(f"--{name}={value}" for name, value in flags.items())]
            running.callback(kill_tree, subprocess.Popen(command, cwd=tmp_path, stderr=log).pid)
        wait_until(
            lambda: (tmp_path / "apiserver.key").exists() and get("/api/v1/namespaces/default")
        )
        yield f"k8s://https://{HOST}:{port}", get


@pytest.mark.slow
def test_an_api_server_admits_the_drivers_pod(api_server, tmp_path):
    master, get = api_server
    (tmp_path / "dull.txt").write_text("ale")
    settings = {
        "container.image": "spark:test",
        "file.upload.path": (tmp_path / "uploads").as_uri(),
        "authenticate.submission.oauthToken": TOKEN,
        "authenticate.submission.caCertFile": tmp_path / "apiserver.crt",
        "submission.waitAppCompletion": "false",
    }
    done = submit(
        *("fit", "/lake/posts", "--output", "/lake/ptem", "--stop-words", f"@{tmp_path}/dull.txt"),
        *("--properties-file", ROOT / "conf" / "kubernetes.conf", "--master", master),
        *(f"--conf=spark.kubernetes.{name}={value}" for name, value in settings.items()),
    )
    assert done.returncode == 0, done.stderr[-3000:]
    (pod,) = get("/api/v1/namespaces/default/pods")["items"]
    (driver,) = pod["spec"]["containers"]
    variables = {own["name"]: own.get("value") for own in driver["env"]}
    assert variables["PYSPARK_DRIVER_PYTHON"] == "./ptem_environment/python"
    assert (driver["args"][-1], driver["resources"]["limits"]["memory"]) == (
        "--stop-words=@dull.txt",
        "7Gi",
    )
    uploaded = {file.suffix for file in (tmp_path / "uploads").glob("*/[!.]*")}
    assert uploaded == {".py", ".txt", ".gz"}
