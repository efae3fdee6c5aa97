"""What submit.sh runs: `ptem` itself for a local master, and spark-submit for any other."""

import argparse
import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ptem_spark.cli import main as cli
from ptem_spark.cli.commands import app
from ptem_spark.errors import InputError, refuse_credentials
from ptem_spark.files import site
from ptem_spark.spark.packing import FOLDER, LAUNCHER, kept_for_yarn, packed_environment
from ptem_spark.spark.secrets import is_secret, private_properties
from ptem_spark.spark.settings import QUIET_LOGGING, is_on_this_machine

JOBS = Path(__file__).parent.parent.parent / "jobs"
SPARK_COMMANDS = {name for name in app if name.isalpha()} - {
    "show",
    "report",
    "label",
    "export",
    "compare",
    "runs",
}
# spark-submit's options, and the setting that each stands for.
SPARK_OPTIONS = {
    "--master": "spark.master",
    "--deploy-mode": "spark.submit.deployMode",
    "--name": "spark.app.name",
    "--driver-memory": "spark.driver.memory",
    "--driver-cores": "spark.driver.cores",
    "--driver-java-options": "spark.driver.extraJavaOptions",
    "--driver-class-path": "spark.driver.extraClassPath",
    "--executor-memory": "spark.executor.memory",
    "--executor-cores": "spark.executor.cores",
    "--num-executors": "spark.executor.instances",
    "--total-executor-cores": "spark.cores.max",
    "--queue": "spark.yarn.queue",
    "--jars": "spark.jars",
    "--packages": "spark.jars.packages",
    "--repositories": "spark.jars.repositories",
    "--exclude-packages": "spark.jars.excludes",
    "--driver-library-path": "spark.driver.extraLibraryPath",
    "--py-files": "spark.submit.pyFiles",
    "--files": "spark.files",
    "--archives": "spark.archives",
    "--principal": "spark.kerberos.principal",
    "--keytab": "spark.kerberos.keytab",
}
PASSED_AS_OPTIONS = {setting: option for option, setting in SPARK_OPTIONS.items()}
ON_YARN = {"spark.archives": "spark.yarn.dist.archives", "spark.files": "spark.yarn.dist.files"}
"""There spark-submit puts the first in the place of the second."""
FILE_FLAGS = {"exclude": "", "only": "", "seed-topics": "", "stop-words": "@"}
"""The flags that name a file of this machine, and what a value that does so starts with."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("submit.sh", add_help=False, allow_abbrev=False)
    for option, setting in SPARK_OPTIONS.items():
        parser.add_argument(option, dest=setting)
    parser.add_argument("--conf", action="append", default=[])
    for option in ("--properties-file", "--config"):
        parser.add_argument(option, type=Path)
    parser.add_argument("--proxy-user")
    parser.add_argument("--dry-run", action="store_true")
    return parser


def _in_file(options: argparse.Namespace) -> dict[str, Any]:
    return cli.read_config(options.config) if options.config else {}


def _given_settings(options: argparse.Namespace) -> dict[str, str]:
    """Spark settings from the profile, the job's file and the flags. The later ones win."""
    settings = site.read_properties(options.properties_file) if options.properties_file else {}
    job = _in_file(options)
    if "master" in job:
        settings["spark.master"] = job["master"]
    for pair in [*job.get("conf", []), *options.conf]:
        key, has_value, value = pair.partition("=")
        if not has_value:
            raise InputError(f"--conf {pair}: give KEY=VALUE.")
        settings[key] = value
    flags = vars(options)
    return settings | {key: flags[key] for key in SPARK_OPTIONS.values() if flags[key] is not None}


def _check_cluster_mode(master: str, settings: dict[str, str]) -> None:
    if master.startswith(("spark://", "local")):
        raise InputError(f"Spark has no cluster mode for Python on {master}. Use client mode.")
    if master.startswith("k8s://") and "spark.kubernetes.file.upload.path" not in settings:
        raise InputError(
            "Cluster mode on Kubernetes needs --conf spark.kubernetes.file.upload.path=URI, "
            "a shared folder through which the Python environment is shipped."
        )


def _spark_submit_program() -> str:
    if home := os.environ.get("SPARK_HOME"):
        return str(Path(home, "bin", "spark-submit"))
    import pyspark

    return str(Path(pyspark.__file__).parent / "bin" / "spark-submit")


def _with_shipped_files(job: list[str], in_file: dict[str, Any]) -> tuple[list[str], list[Path]]:
    """A driver in the cluster finds the files that flags name in its own folder."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in FILE_FLAGS:
        parser.add_argument(f"--{flag}", dest=flag, action="append")
    given, job = parser.parse_known_args(job)
    files = []
    for flag, mark in FILE_FLAGS.items():
        values = vars(given)[flag] or in_file.get(flag, [])
        for value in [values] if isinstance(values, str) else values:
            if value.startswith(mark) and "\n" not in value:
                files.append(Path(value.removeprefix(mark)))
                value = mark + files[-1].name
            job.append(f"--{flag}={value}")
    return job, files


def _as_shipped(files: list[Path]) -> list[str]:
    by_name: dict[str, Path] = {}
    for file in map(Path.absolute, files):
        if not file.is_file():
            raise InputError(f"There is no file {file}.")
        if by_name.setdefault(file.name, file) != file:
            raise InputError(f"Two files that go to the driver are called {file.name}. Rename one.")
    return [file.as_uri() for file in by_name.values()]


def _cluster_command(
    options: argparse.Namespace, job: list[str], given: dict[str, str], known: dict[str, str]
) -> list[str]:
    master, in_cluster = known["spark.master"], known.get("spark.submit.deployMode") == "cluster"
    if in_cluster:
        _check_cluster_mode(master, known)
    for word in job:
        refuse_credentials(re.sub(r"^--[\w-]+=", "", word))
    python = f"./{FOLDER}/{LAUNCHER}"
    settings = {"spark.app.name": "ptem-spark"} | given
    settings["spark.pyspark.python"] = python
    settings["spark.pyspark.driver.python"] = python if in_cluster else sys.executable

    def ship(setting: str, *items: str) -> None:
        others = known.get(setting), known.get(ON_YARN[setting]) if master == "yarn" else None
        listed = ",".join(filter(None, [*others, *items])).split(",")
        settings[setting] = ",".join(dict.fromkeys(listed))

    archive = packed_environment(build=not options.dry_run)
    # With a keytab or for another user, only Spark knows whose home is meant.
    is_own = not (options.dry_run or options.proxy_user or "spark.kerberos.keytab" in known)
    place = kept_for_yarn(archive) if master == "yarn" and is_own else archive.as_uri()
    ship("spark.archives", f"{place}#{FOLDER}")
    if in_cluster:
        job, files = _with_shipped_files(job, _in_file(options))
        if files := files + [options.config] * bool(options.config):
            ship("spark.files", *_as_shipped(files))
        if any(
            re.search(r"(^|=)s3a?://", str(word)) for word in (*job, *_in_file(options).values())
        ):
            # That driver has none of this machine's environment.
            keys = {f"{site.HADOOP}{name}": value for name, value in site.s3_environment().items()}
            if f"{site.HADOOP}fs.s3a.access.key" in known:
                keys.pop(f"{site.HADOOP}fs.s3a.session.token", None)
            settings |= {name: value for name, value in keys.items() if name not in known}
    if options.config:
        job = [*job, "--config", options.config.name if in_cluster else str(options.config)]
        # The file's Spark settings are already merged under the flags, and must not return.
        job += [f"--master={master}", "--empty-conf"]
    command = [_spark_submit_program()]
    if not in_cluster and "log4j" not in known.get(key := "spark.driver.extraJavaOptions", ""):
        settings[key] = f"{known.get(key, '')} {QUIET_LOGGING}".strip()
    if secrets := {
        k: settings.pop(k) for k, value in list(settings.items()) if is_secret(k, value)
    }:
        shown = f"(a private file with {', '.join(secrets)})"
        command += [
            "--properties-file",
            shown if options.dry_run else str(private_properties(secrets)),
        ]
    for key, value in settings.items():
        command += (
            [PASSED_AS_OPTIONS[key], value]
            if key in PASSED_AS_OPTIONS
            else ["--conf", f"{key}={value}"]
        )
    if options.proxy_user:
        command += ["--proxy-user", options.proxy_user]
    script = "inspect_input" if job[0] == "inspect" else job[0]
    return [*command, str(JOBS / f"{script}.py"), *job[1:]]


def command_for(arguments: list[str]) -> tuple[list[str], bool]:
    """The command to run, and whether it should only be shown."""
    options, job = _parser().parse_known_args(arguments)
    given = _given_settings(options)
    known = site.spark_defaults() | given
    flags = {word.partition("=")[0] for word in job}
    needs_spark = bool(job) and job[0] in SPARK_COMMANDS and not {"--help", "-h", "--text"} & flags
    if job[:1] in (["rollback"], ["forget"]):
        needs_spark &= "--publish-to" in flags or "publish-to" in _in_file(options)
    if "--remote" in flags or "remote" in _in_file(options) or os.environ.get("SPARK_REMOTE"):
        # The site's defaults are for a Spark that starts here.
        known = given
    elif needs_spark and not is_on_this_machine(known.get("spark.master")):
        return _cluster_command(options, job, given, known), options.dry_run
    if needs_spark:
        for key, value in known.items():
            shown = "***" if options.dry_run and is_secret(key, value) else value
            job.append(f"--master={shown}" if key == "spark.master" else f"--conf={key}={shown}")
    job += ["--config", str(options.config)] if options.config else []
    return [sys.executable, "-P", "-m", "ptem_spark", *job], options.dry_run


def _remove_old_private_files() -> None:
    """Release 0.2.0 left secrets in the environment's folder."""
    folder = Path(sys.prefix, "private")
    with suppress(OSError):
        for file in folder.glob("[0-9a-f]" * 6 + ".conf"):
            file.unlink()
        folder.rmdir()


def main() -> None:
    _remove_old_private_files()
    try:
        command, dry_run = command_for(sys.argv[1:])
    except InputError as error:
        print(f"ptem: {error}", file=sys.stderr)
        sys.exit(cli.BAD_INPUT)
    if dry_run:
        print(shlex.join(command))
    elif command[0] == sys.executable:
        sys.argv[1:] = command[4:]
        cli.main()
    else:
        # spark-submit looks for its home with the first Python that it finds.
        os.environ.setdefault("SPARK_HOME", str(Path(command[0]).parent.parent))
        os.execv(command[0], command)


if __name__ == "__main__":
    main()
