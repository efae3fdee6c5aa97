"""Which tables a run has."""

from ptem_spark.models.kinds import KINDS
from ptem_spark.settings import Settings

OF_EVERY_MODEL = ("topics", "topic_words", "spellings", "selection", "users", "topic_threads")
OF_SOME_MODEL = dict.fromkeys(name for kind in KINDS.values() for name in kind.tables)
OF_ROUTING = ("topic_demand",)
UNMODELLED, BOILERPLATE = "unmodelled_answers", "boilerplate"
ROUTING_INDEX = ("routing_posts", "routing_terms", "routing_users")
ROUTING_UPDATE = "routing_update"
"""Takes the place of `routing_posts` once `ptem update` has run. No manifest lists it."""
TIMELINE, SHOWN_USERS, SHOWN_CELLS = DIGEST = ("report_timeline", "report_users", "report_cells")
PRIVATE = (*ROUTING_INDEX, ROUTING_UPDATE, *DIGEST, UNMODELLED, BOILERPLATE, "bad_rows")
"""These hold the input's own text, or serve only `route`, `score` and the report. No catalog gets them."""
PUBLIC = (*OF_EVERY_MODEL, *OF_SOME_MODEL, *OF_ROUTING, "changes")
EVERY_TABLE = (*PUBLIC, *PRIVATE)


def public_tables(settings: Settings, is_refit: bool) -> list[str]:
    """Those that a fit is going to write."""
    routing, changes = OF_ROUTING if settings.routing_posts else (), ["changes"] * is_refit
    return [*OF_EVERY_MODEL, *KINDS[settings.model].tables, *routing, *changes]
