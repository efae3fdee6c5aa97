"""What other layers may know of a model. They ask these fields, and never test a model's name."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from ptem_spark.settings import ModelName, Settings

if TYPE_CHECKING:
    from ptem_spark.models.base import Model


@dataclass(frozen=True)
class ModelKind:
    name: ModelName
    title: str
    abbreviation: str
    tables: tuple[str, ...]
    """Besides those that every model has."""
    own_settings: tuple[str, ...] = ()
    package: str = "authors"
    documents: Literal["answers", "threads"] = "threads"
    user_topics: str = "author_topics"
    """The table with a row for each user and topic."""
    criterion: tuple[str, str] = ("perplexity", "Held-out perplexity")
    """The column of `selection` by which the number of topics is chosen, and its title."""

    @property
    def models_votes(self) -> bool:
        return "coefficients" in self.tables

    @property
    def shared_out(self) -> str:
        """What a topic's `share` is of."""
        return "answers" if self.documents == "answers" else "words"

    @property
    def has_pairs(self) -> bool:
        return "interactions" in self.tables

    def load(self) -> type[Model[Any, Any]]:
        """Imported late, because numba takes a second that `show` and `route --text` lack."""
        model: type[Model[Any, Any]] = import_module(
            f"ptem_spark.models.{self.package}.model"
        ).MODEL
        return model


OF_AUTHORS = ("author_topics", "top_authors", "threads")
OF_PAIRS = (*OF_AUTHORS, "interactions", "best_interactions")
PTEM = ModelKind(
    "ptem",
    "PTEM",
    "PTEM",
    ("coefficients", "robustness", "answers", "expertise", "experts"),
    (
        "origin",
        "whole_days",
        "upvote_points",
        "accepted_points",
        "burn_in",
        "skip_settled",
        "effect_by_topic",
        "all_cells",
    ),
    package="ptem",
    documents="answers",
    user_topics="expertise",
    criterion=("eaic", "eAIC"),
)
AT = ModelKind("at", "Author-Topic", "AT", OF_AUTHORS)
ART = ModelKind("art", "ART", "ART", OF_PAIRS)
CAT = ModelKind("cat", "Correlated Author-Topic", "C-AT", OF_PAIRS, ("eta",))
KINDS = {kind.name: kind for kind in (PTEM, AT, ART, CAT)}


def unused_settings(settings: Settings) -> list[str]:
    """Those that were changed, although only another model has them."""
    usual = Settings(preset=settings.preset)
    others = (kind for kind in KINDS.values() if kind.name != settings.model)
    names = (name for kind in others for name in kind.own_settings)
    return [name for name in names if getattr(settings, name) != getattr(usual, name)]
