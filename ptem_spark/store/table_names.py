"""Which tables a run has."""

from ptem_spark.settings import Settings

OF_EVERY_MODEL = ("topics", "topic_words", "spellings", "selection", "users")
OF_AUTHORS = ("author_topics", "top_authors", "threads")
OF_PAIRS = (*OF_AUTHORS, "interactions", "best_interactions")
BY_MODEL = {
    "ptem": ("coefficients", "answers", "expertise", "experts"),
    "cat": OF_PAIRS,
    "art": OF_PAIRS,
    "at": OF_AUTHORS,
}
OF_ROUTING = ("topic_demand", "topic_threads")
PRIVATE = ("routing_posts", "routing_terms", "unmodelled_answers", "bad_rows")
"""These hold the input's own text, or serve only `route` and `score`. No catalog gets them."""
PUBLIC = (*OF_EVERY_MODEL, *BY_MODEL["ptem"], *OF_PAIRS, *OF_ROUTING, "changes")
EVERY_TABLE = (*PUBLIC, *PRIVATE)


def public_tables(settings: Settings, is_refit: bool) -> list[str]:
    """Those that a fit is going to write."""
    routing, changes = OF_ROUTING if settings.routing_posts else (), ["changes"] * is_refit
    return [*OF_EVERY_MODEL, *BY_MODEL[settings.model], *routing, *changes]
