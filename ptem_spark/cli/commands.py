"""The commands and their flags. Each imports its work late, so that --help and show start at once."""

from importlib import metadata
from typing import Annotated

from cyclopts import App, Parameter, validators

from ptem_spark.errors import InputError, NotConverged
from ptem_spark.settings import Execution, Settings
from ptem_spark.simulation.settings import Simulation

app = App(
    name="ptem",
    help="Finds a Q&A community's topics, its experts, and whether votes follow popularity.",
    version=lambda: metadata.version("ptem-spark"),
)

Input = Annotated[
    str,
    Parameter(
        help="A Stack Exchange dump (.7z, folder or posts file), or a Parquet table of posts."
    ),
]
Output = Annotated[str, Parameter(help="The store: a folder or URI that keeps every run.")]
Keep = Annotated[
    int | None,
    Parameter(
        help="Afterwards, delete all but this many runs.", validator=validators.Number(gte=1)
    ),
]
Modelling = Annotated[Settings, Parameter(name="*", group="Settings")]
Running = Annotated[Execution, Parameter(name="*", group="Execution")]
DEFAULT_SETTINGS, DEFAULT_EXECUTION, DEFAULT_SIMULATION = Settings(), Execution(), Simulation()


def _fit(
    source: str, output: str, settings: Settings, execution: Execution, keep: int | None, warm: bool
) -> None:
    from ptem_spark.cli.show import Printer
    from ptem_spark.pipeline import fit as pipeline

    outcome = pipeline.fit(source, output, settings, execution, warm=warm, keep=keep)
    if outcome.status == "unchanged":
        print(f"The input and settings are unchanged. Run {outcome.run.id} is still the latest.")
        return
    Printer(outcome.run).summary()
    if outcome.status == "not converged":
        raise NotConverged(outcome.cause)


@app.command
def fit(
    input: Input,
    *,
    output: Output,
    keep: Keep = None,
    settings: Modelling = DEFAULT_SETTINGS,
    execution: Running = DEFAULT_EXECUTION,
) -> None:
    """Read posts, fit the model and publish one run. Run it again to resume an interrupted fit.

    Example: `ptem fit beer.stackexchange.com.7z --topics 10 --output beer`
    """
    _fit(input, output, settings, execution, keep, warm=False)


@app.command
def refit(
    input: Input,
    *,
    output: Output,
    keep: Keep = None,
    settings: Modelling = DEFAULT_SETTINGS,
    execution: Running = DEFAULT_EXECUTION,
) -> None:
    """Fit again from the store's latest run, keeping its topic ids and, but for flags, its settings.

    Example: `ptem refit /lake/posts --output /lake/ptem --keep 30`
    """
    _fit(input, output, settings, execution, keep, warm=True)


@app.command
def show(store: str, *, user: str | None = None, topic: int | None = None) -> None:
    """Print the latest run: the verdict on popularity, topics, experts and diagnostics.

    Example: `ptem show beer --topic 3`

    Parameters
    ----------
    store
        The folder that `fit` wrote.
    user
        Print this user's interest and expertise by topic instead.
    topic
        Print this topic's words and experts instead.
    """
    from ptem_spark.cli.show import Printer
    from ptem_spark.files import Location
    from ptem_spark.store.store import Store

    run = Store(Location.of(store)).latest()
    if run is None:
        raise InputError(f"There is no published run in {store}. Make one with `ptem fit`.")
    printer = Printer(run)
    if user is not None:
        printer.user(user)
    if topic is not None:
        printer.topic(topic)
    if user is None and topic is None:
        printer.summary()


@app.command
def simulate(
    *,
    output: str,
    simulation: Annotated[Simulation, Parameter(name="*", group="Settings")] = DEFAULT_SIMULATION,
    execution: Running = DEFAULT_EXECUTION,
) -> None:
    """Write a forum drawn from the model, and the truth behind it.

    The defaults are those of the paper's section 5. Example: `ptem simulate --output forum`

    Parameters
    ----------
    output
        A new folder. `ptem fit` takes it as its input.
    """
    from ptem_spark.pipeline import simulate as pipeline

    print(pipeline.simulate(output, simulation, execution))


@app.command
def demo(*, output: str = "ptem-demo", execution: Running = DEFAULT_EXECUTION) -> None:
    """Simulate a forum with readable topics, fit it and print the result.

    Parameters
    ----------
    output
        The store to publish the run in.
    """
    from ptem_spark.cli.show import Printer
    from ptem_spark.pipeline import demo as pipeline

    outcome, truth = pipeline.demo(output, execution)
    Printer(outcome.run).summary()
    print(f"\n{truth}")
