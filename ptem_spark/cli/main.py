"""Turns a command line into a call, and its outcome into an exit status."""

import gc
import logging
import os
import sys
import tomllib
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NoReturn

import pydantic
from cyclopts import CycloptsError, Parameter
from cyclopts import config as configuration

from ptem_spark.cli.commands import app
from ptem_spark.common import interrupts
from ptem_spark.errors import CatalogFailed, InputError, NotConverged, describe
from ptem_spark.results.literal import printable
from ptem_spark.spark.settings import is_submitted

FAILED, BAD_INPUT, NOT_CONVERGED, CATALOG_FAILED, INTERRUPTED = 1, 2, 3, 4, 130
FINAL = (BAD_INPUT, NOT_CONVERGED, CATALOG_FAILED)
"""Another attempt would end the same way."""


def _as_flag(key: str, value: Any) -> Any:
    if key == "topics" and isinstance(value, list):
        return ",".join(map(str, value))
    return value if isinstance(value, bool | list) else str(value)


def read_config(path: Path) -> dict[str, Any]:
    """A TOML file's settings, with names and values spelled as flags are."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {error}") from error
    return {key.replace("_", "-"): _as_flag(key, value) for key, value in values.items()}


@app.meta.default
def _with_config(
    *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    config: Path | None = None,
) -> None:
    """Finds a Q&A community's topics, its experts, and whether votes follow popularity.

    Parameters
    ----------
    config
        A TOML file of settings, named as the flags are. Flags win over it.
    """
    settings = read_config(config) if config else {}
    app.config = configuration.Dict(settings, use_commands_as_keys=False, source=str(config))
    app(tokens, print_error=False, exit_on_error=False, result_action="return_value")


def _describe(error: Exception) -> str:
    if not isinstance(invalid := error.__cause__, pydantic.ValidationError):
        return str(error)
    return " ".join(
        "".join(f"--{str(name).replace('_', '-')} {fault['input']}: " for name in fault["loc"][:1])
        + f"{fault['msg'].removeprefix('Value error, ')}."
        for fault in invalid.errors()
    )


def _log_to_standard_error() -> None:
    from ptem_spark.common.progress import console, log

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.print(
                printable(self.format(record)), markup=False, highlight=False, soft_wrap=True
            )

    handler = Handler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def run(arguments: Sequence[str]) -> int:
    _log_to_standard_error()
    app.suppress_keyboard_interrupt = app.meta.suppress_keyboard_interrupt = False
    try:
        app.meta(arguments, print_error=False, exit_on_error=False, result_action="return_value")
    except CatalogFailed as error:
        status, message = CATALOG_FAILED, str(error)
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, KeyboardInterrupt) or interrupts.exit_status():
            status, message = interrupts.exit_status() or INTERRUPTED, describe(error)
        elif isinstance(error, InputError | CycloptsError):
            status, message = BAD_INPUT, _describe(error)
        elif isinstance(error, NotConverged):
            status, message = NOT_CONVERGED, str(error)
        elif os.environ.get("PTEM_DEBUG"):
            raise
        else:
            status, message = FAILED, f"{describe(error)} (PTEM_DEBUG=1 shows the whole trace)"
    else:
        return 0
    print(f"ptem: {printable(message)}", file=sys.stderr, flush=True)
    if status in FINAL and is_submitted():
        from ptem_spark.spark import private

        private.end_application(f"ptem ended with status {status}: {printable(message)}")
    return status


def main(*command: str) -> NoReturn:
    interrupts.install()
    # PySpark says so at every import and `mapInArrow`, though no data goes through pandas.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    status = run([*command, *sys.argv[1:]])
    # Python's last collections over numba's and pandas' objects would take most of a second.
    gc.freeze()
    sys.exit(status)
