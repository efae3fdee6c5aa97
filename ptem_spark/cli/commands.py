"""The commands and their flags. Each imports its work late, so that --help and show start at once."""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from importlib import metadata
from itertools import cycle, repeat
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter, validators

from ptem_spark.errors import InputError, NotConverged
from ptem_spark.settings import (
    WEB_ADDRESS,
    Evaluation,
    Execution,
    Parsing,
    Publishing,
    Routing,
    Settings,
)
from ptem_spark.simulation.settings import Simulation
from ptem_spark.spark.settings import is_submitted

if TYPE_CHECKING:
    from ptem_spark.cli.show import Printer
    from ptem_spark.results.run import Run

app = App(
    name="ptem",
    help="Finds a Q&A community's topics, its experts, and whether votes follow popularity.",
    version=lambda: metadata.version("ptem-spark"),
)

Input = Annotated[
    str,
    Parameter(
        help="A Stack Exchange dump (.7z, folder or posts file); an export of Discourse, Reddit, GitHub "
        "Discussions or the Stack Exchange API; a file, folder, zip or pattern of Parquet, "
        "ORC, CSV or JSON; a Delta or Iceberg folder, or a catalog's DATABASE.TABLE."
    ),
]
Store = Annotated[str, Parameter(help="The folder or URI that `fit` wrote.")]
RunId = Annotated[
    str | None,
    Parameter(name="--run", help="A run's id, as `ptem runs` lists it. Default: the latest."),
]
Output = Annotated[str, Parameter(help="The store: a folder or URI that keeps every run.")]
Keep = Annotated[
    int | None,
    Parameter(
        help="Afterwards, delete all but this many runs. Those that converged are kept first.",
        validator=validators.Number(gte=1),
    ),
]
Modelling = Annotated[Settings, Parameter(name="*", group="Settings")]
Running = Annotated[Execution, Parameter(name="*", group="Execution")]
Reading = Annotated[Parsing, Parameter(name="*", group="Input")]
Copying = Annotated[Publishing, Parameter(name="*", group="Catalog")]
DEFAULT_SETTINGS, DEFAULT_EXECUTION, DEFAULT_SIMULATION = Settings(), Execution(), Simulation()
DEFAULT_PARSING, DEFAULT_PUBLISHING = Parsing(), Publishing()
DEFAULT_ROUTING, DEFAULT_EVALUATION = Routing(), Evaluation()


def _set_up(execution: Execution) -> Execution:
    """Call it before any path is looked at."""
    from ptem_spark.spark.file_systems import with_shared_access

    execution = with_shared_access(execution)
    if is_submitted():
        from ptem_spark.spark.session import greet_yarn

        greet_yarn(execution)
    return execution


def _opened(store: str, run_id: str | None) -> Run:
    """For a command that reads for a moment."""
    from ptem_spark.store.store import open_run

    return open_run(store, run_id)


def _holding(store: str, run_id: str | None) -> AbstractContextManager[Run]:
    from ptem_spark.store.jobs import reading

    return reading(store, run_id)


def _refuse_unused(flags: Iterable[str], reason: str) -> None:
    if names := sorted(f"--{flag.replace('_', '-')}" for flag in flags):
        raise InputError(f"{', '.join(names)} would have no effect {reason}.")


def _check_publishing(publishing: Publishing) -> None:
    if not publishing.publish_to:
        _refuse_unused(publishing.model_fields_set - {"publish_to"}, "without --publish-to")


def _printer(run: Run) -> Printer:
    from ptem_spark.cli.show import Printer

    return Printer(run)


def _fit(
    source: str,
    output: str,
    settings: Settings,
    execution: Execution,
    publishing: Publishing,
    keep: int | None,
    **refitting: bool,
) -> None:
    from ptem_spark.cli.printing import Terminal
    from ptem_spark.pipeline import fit as pipeline

    _check_publishing(publishing)
    execution = _set_up(execution)
    outcome = pipeline.fit(source, output, settings, execution, publishing, keep=keep, **refitting)
    if outcome.status == "unchanged":
        print(f"The input and settings are unchanged. Run {outcome.run.id} is still the latest.")
        Terminal().warnings(outcome.run.record.warnings)
        return
    _printer(outcome.run).summary()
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
    publishing: Copying = DEFAULT_PUBLISHING,
) -> None:
    """Read posts, fit the model and publish one run. Run it again to resume an interrupted fit.

    Example: `ptem fit beer.stackexchange.com.7z --topics 10 --output beer`
    """
    _fit(input, output, settings, execution, publishing, keep)


@app.command
def refit(
    input: Input,
    *,
    output: Output,
    keep: Keep = None,
    allow_shrink: bool = False,
    settings: Modelling = DEFAULT_SETTINGS,
    execution: Running = DEFAULT_EXECUTION,
    publishing: Copying = DEFAULT_PUBLISHING,
) -> None:
    """Fit again from the store's latest run, keeping its topic ids and, but for flags, its settings.

    Example: `ptem refit /lake/posts --output /lake/ptem --keep 30`

    Parameters
    ----------
    allow_shrink
        Publish even if the input has lost over a fifth of its answers.
    """
    _fit(input, output, settings, execution, publishing, keep, warm=True, allow_shrink=allow_shrink)


@app.command
def show(
    store: Store,
    *,
    run_id: RunId = None,
    user: str | None = None,
    topic: int | None = None,
    diagnostics: bool = False,
) -> None:
    """Print the latest run: the verdict on popularity, topics, experts and what the checks found.

    Example: `ptem show beer --topic 3`

    Parameters
    ----------
    user
        Print the interest and expertise by topic of the user with this id or name instead.
    topic
        Print this topic's words, tags, typical threads and experts instead.
    diagnostics
        Also print the coefficients, the other ways to measure popularity, and the tests of the fit.
    """
    printer = _printer(_opened(store, run_id))
    if user is not None:
        printer.user(user)
    if topic is not None:
        printer.topic(topic)
    if user is None and topic is None:
        printer.summary(diagnostics)


@app.command
def report(store: Store, *, run_id: RunId = None, site_url: str | None = None) -> None:
    """Write the latest run's report.html again.

    Example: `ptem report beer --site-url https://beer.stackexchange.com`

    Parameters
    ----------
    site_url
        The site's address, for links to threads. Default: the fit's.
    """
    from ptem_spark.report.run_page import write_report

    if site_url and not re.match(WEB_ADDRESS, site_url):
        raise InputError(f"--site-url {site_url}: give an address that starts with https://.")
    with _holding(store, run_id) as run:
        print(write_report(run, site_url))


@app.command
def label(
    store: Store,
    name: str | None = None,
    *,
    topic: int,
    run_id: RunId = None,
    remove: Annotated[bool, Parameter(negative="")] = False,
) -> None:
    """Name a topic of the latest run. The name stays with the topic through refits.

    Example: `ptem label beer --topic 3 "Storing beer"`

    Parameters
    ----------
    name
        It takes the place of the topic's label, and no other topic may have it.
    topic
        The topic's id, as `ptem show` lists it.
    remove
        Take the topic's name away, so that its words label it again.
    """
    from ptem_spark.report.run_page import refresh_report
    from ptem_spark.store.naming import name_topic

    if remove == (name is not None):
        raise InputError("Give either a NAME or --remove.")
    before = name_topic(store, topic, name, run_id)
    with _holding(store, run_id) as run:
        refresh_report(run)
        _printer(run).line(f'Topic {topic} is now "{run.labels[topic]}". It was "{before}".')


@app.command
def export(
    store: Store,
    *,
    output: str,
    run_id: RunId = None,
    format: tuple[Literal["csv", "xlsx", "tex", "svg", "pdf"], ...] = (),
    table: tuple[str, ...] = (),
    figure: tuple[str, ...] = (),
) -> None:
    """Write the latest run's tables, coefficients and figures for a spreadsheet or a paper.

    Examples: `ptem export beer --output beer.xlsx` and `ptem export beer --output files`

    Parameters
    ----------
    output
        A folder, or one file that ends in .xlsx, .csv, .tex, .svg or .pdf.
    format
        What a folder gets. May be repeated. Default: csv, tex and svg.
    table
        Only this table. May be repeated.
    figure
        Only this figure: verdict, vote_check, selection or trace. May be repeated.
    """
    from ptem_spark.exporting import export as exporting

    with _holding(store, run_id) as run:
        print(exporting.export(run, output, format, table, figure))


@app.command
def compare(*stores: str, run: tuple[str, ...] = (), output: str | None = None) -> None:
    """Put several sites' verdicts on popularity in one table and one plot.

    Example: `ptem compare beer startups --output compared`

    Parameters
    ----------
    stores
        The folders or URIs that `fit` wrote.
    run
        A run's id, in place of the latest. Give one for each store, or several for one store.
    output
        A folder for the table and the plot, or one file that ends in .svg, .pdf, .csv, .xlsx or .tex.
    """
    from ptem_spark.cli.summaries import print_comparison
    from ptem_spark.exporting import compare as comparing

    if not stores:
        raise InputError("Give the stores to compare.")
    if run and len(stores) not in (1, len(run)):
        raise InputError("Give one --run for each store, or several for one store.")
    chosen = zip(cycle(stores), run, strict=False) if run else zip(stores, repeat(None))
    is_named_by_run = len(set(stores)) < len(run)
    rows = comparing.compared(
        {(own if own and is_named_by_run else store): _opened(store, own) for store, own in chosen}
    )
    print_comparison(comparing.HEADERS, comparing.spelled(rows), rows)
    if output:
        print(comparing.write_comparison(rows, output))


@app.command
def route(
    store: Store,
    questions: str | None = None,
    *,
    output: str | None = None,
    text: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    tags: str | None = None,
    asker: str | None = None,
    run_id: RunId = None,
    routing: Annotated[Routing, Parameter(name="*", group="Settings")] = DEFAULT_ROUTING,
    parsing: Reading = DEFAULT_PARSING,
    execution: Running = DEFAULT_EXECUTION,
) -> None:
    """Rank the likely best answerers of new questions.

    Examples: `ptem route beer --text "How long does stout keep?"` and
    `ptem route beer new.csv --output routed --top 3 --max-per-user 5`

    Parameters
    ----------
    questions
        A table in any input format, with an id and a title or body.
    output
        A folder for the suggestions as Parquet, or a file that ends in .csv.
    text
        One question, whose ranking is printed. It needs no Spark.
    tags
        With --text, the question's tags.
    asker
        With --text, the id of the user who asks.
    """
    if (text is None) == (questions is None) or (questions is None) != (output is None):
        raise InputError("Give either QUESTIONS and --output, or --text.")
    execution = _set_up(execution)
    if questions and output:
        from ptem_spark.pipeline import route as pipeline

        of_text = (flag for flag, value in (("tags", tags), ("asker", asker)) if value is not None)
        _refuse_unused(of_text, "without --text. A table of questions has them as columns")
        with _holding(store, run_id) as run:
            print(pipeline.route(run, questions, output, routing, parsing, execution))
        return
    _refuse_unused(parsing.model_fields_set, "with --text, which reads no table")
    _refuse_unused(routing.model_fields_set & {"unanswered"}, "with --text")
    from ptem_spark.cli.summaries import print_suggestions
    from ptem_spark.routing.router import People, Router

    router, people = Router.open(_opened(store, run_id)), People.of(routing)
    found = router.route_text(text or "", tags, asker, routing, people)
    print_suggestions(found.to_pylist(), router.matches_text(text or "", tags))


@app.command
def update(
    store: Store,
    input: Input,
    *,
    run_id: RunId = None,
    parsing: Reading = DEFAULT_PARSING,
    execution: Running = DEFAULT_EXECUTION,
) -> None:
    """Add new posts to the routing index, without a refit. Posts that it has are brought up to date.

    Example: `ptem update beer today.parquet`
    """
    from ptem_spark.pipeline import update as pipeline

    execution = _set_up(execution)
    with _holding(store, run_id) as run:
        print(pipeline.update(run, input, parsing, execution))


@app.command
def score(
    store: Store,
    input: Input,
    *,
    output: str,
    run_id: RunId = None,
    parsing: Reading = DEFAULT_PARSING,
    execution: Running = DEFAULT_EXECUTION,
) -> None:
    """Give the topic and expected votes of answers that the fit has not seen, and questions' topics.

    Example: `ptem score beer new-answers.parquet --output scores`

    Parameters
    ----------
    output
        A folder for the answers' scores, as Parquet. The questions' are in _questions inside it.
    """
    from ptem_spark.pipeline import score as pipeline

    execution = _set_up(execution)
    with _holding(store, run_id) as run:
        print(pipeline.score(run, input, output, parsing, execution))


@app.command
def evaluate(
    input: Input,
    *,
    output: str,
    evaluation: Annotated[Evaluation, Parameter(name="*", group="Evaluation")] = DEFAULT_EVALUATION,
    settings: Modelling = DEFAULT_SETTINGS,
    execution: Running = DEFAULT_EXECUTION,
) -> None:
    """Compare the models, the router and their baselines on held-out threads.

    Example: `ptem evaluate beer.stackexchange.com.7z --topics 10 --output compared`

    Parameters
    ----------
    output
        A folder for the tables and report.html.
    """
    from ptem_spark.cli.summaries import print_evaluation
    from ptem_spark.pipeline import evaluate as pipeline

    print_evaluation(*pipeline.evaluate(input, output, settings, evaluation, _set_up(execution)))
    print(f"\nReport: {output.rstrip('/')}/report.html")


@app.command
def inspect(
    input: Input, *, settings: Modelling = DEFAULT_SETTINGS, execution: Running = DEFAULT_EXECUTION
) -> None:
    """Show what is recognised in an input, and what a fit would drop and why.

    Example: `ptem inspect posts.csv --column owner_user_id=author`
    """
    from ptem_spark.cli.summaries import print_inspection
    from ptem_spark.pipeline import inspection

    print_inspection(inspection.inspect(input, settings, _set_up(execution)))


@app.command
def publish(
    store: Store,
    *,
    run_id: RunId = None,
    publishing: Copying = DEFAULT_PUBLISHING,
    execution: Running = DEFAULT_EXECUTION,
) -> None:
    """Copy the latest run's tables to a catalog's database. Doing it again adds no rows.

    Example: `ptem publish beer --publish-to lake.ptem --publish-format iceberg`
    """
    from ptem_spark.pipeline import catalog

    if not publishing.publish_to:
        raise InputError("Give --publish-to a database.")
    execution = _set_up(execution)
    with _holding(store, run_id) as run, catalog.session(publishing, execution) as spark:
        catalog.publish(spark, run, publishing)
    print(f"Run {run.id} is in {publishing.publish_to}.")


@app.command
def runs(store: Store) -> None:
    """List a store's runs, with their size and status, and which is the latest.

    Example: `ptem runs beer`
    """
    from ptem_spark.cli.summaries import print_runs
    from ptem_spark.store.history import list_runs
    from ptem_spark.store.store import open_store

    print_runs(list_runs(open_store(store)))


@app.command
def rollback(
    store: Store,
    run: str | None = None,
    *,
    publishing: Copying = DEFAULT_PUBLISHING,
    execution: Running = DEFAULT_EXECUTION,
) -> None:
    """Make an earlier run the latest again. No run is deleted.

    Example: `ptem rollback beer --publish-to analytics`

    Parameters
    ----------
    run
        Its id, as `ptem runs` lists it. Default: the last good run before the latest.
    """
    from ptem_spark.pipeline import repairs

    _check_publishing(publishing)
    print(repairs.rollback(store, run, publishing, _set_up(execution)))


@app.command
def forget(
    store: Store,
    *,
    user: Annotated[tuple[str, ...], Parameter(negative="")],
    publishing: Copying = DEFAULT_PUBLISHING,
    execution: Running = DEFAULT_EXECUTION,
) -> None:
    """Remove a user from every run, and keep them out of later ones. It cannot be undone.

    Example: `ptem forget beer --user 5064 --publish-to analytics`

    Parameters
    ----------
    user
        Their id, as the posts have it. May be repeated.
    """
    from ptem_spark.pipeline import repairs

    _check_publishing(publishing)
    print(repairs.forget(store, user, publishing, _set_up(execution)))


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

    print(pipeline.simulate(output, simulation, _set_up(execution)))


@app.command
def demo(*, output: str = "ptem-demo", execution: Running = DEFAULT_EXECUTION) -> None:
    """Simulate a forum with readable topics, fit it and print the result.

    Example: `ptem demo --output demo`

    Parameters
    ----------
    output
        The store to publish the run in.
    """
    from ptem_spark.pipeline import demo as pipeline

    outcome, truth = pipeline.demo(output, _set_up(execution))
    _printer(outcome.run).summary()
    print(f"\n{truth}")
