"""What the terminal and the report call things."""

from ptem_spark.common.arrays import Row

VOTE_MODEL_TITLES = {
    "adjusted": "Adjusted",
    "adjusted_as_of": "Adjusted, earlier votes only",
    "paper": "The paper's model",
}
TERM_TITLES = {
    "popularity": "popularity (β2)",
    "expertise": "topical expertise (β1)",
    "skill": "general skill",
    "noise": "an answer's luck",
    "activity": "activity",
    "experience": "experience",
    "order": "order in the thread",
    "delay": "delay",
    "wiki": "wiki answer",
    "intercept": "intercept (β0)",
    "dispersion": "dispersion (ξ)",
}
PER_TENFOLD = "Percent more votes at 100 points than at 10"
FORM_UNITS = {
    "log_points": "log(1 + points)",
    "points_a_day": "points a day",
    "curve": "log(1 + points), between 10 and 100 points",
}
VARIANT_TITLES = {
    "headline": "The verdict",
    "log_points": "Log points",
    "points_a_day": "Points a day",
    "curve": "A flexible curve",
    "as_of": "Earlier votes only",
    "with_visibility": "With visibility",
    "early": "Earlier half",
    "late": "Later half",
    "placebo": "Placebo: later points",
}
STEADY = "much the same"
DRIFT_TITLES = {0.3: STEADY, 0.5: "shifted", 2.0: "largely rewritten"}
"""By the drift that a topic stays under."""
ABOUT_THE_VOTE_MODELS = (
    "The verdict comes from the adjusted model, which allows for general skill, experience and how early "
    "an answer came. The paper's model is the one that PTEM's authors published. It allows for "
    "none of those, so it often finds an effect that is not there, and is given only to compare."
)
DROP_REASONS = {
    "after_until": "Posted from --until on",
    "bad_row": "Malformed, or has a value that cannot be read",
    "superseded": "An older version of a post",
    "forgotten": "By a user whom `ptem forget` removed",
    "private": "A private message or a whisper",
    "hidden": "Hidden, removed or unlisted",
    "no_thread": "Its topic is not in the table of topics, so it may be private",
    "moderation": "A moderator's note or action",
    "system": "Posted by the forum's software or by a bot",
    "asker_reply": "The asker's own reply",
    "thanks": "A reply that only thanks or agrees",
    "not_a_post": "Something else that the export holds",
    "duplicate": "A second copy of an identical row",
    "deleted": "Deleted",
    "stray_date": "Dated in the future, or years away from the site's other posts",
    "not_selected": "Left out by --since or --where",
    "question": "A question; PTEM models answers",
    "other_post_type": "Neither a question nor an answer",
    "no_owner": "An answer with no owner, or with a placeholder for one",
    "community_owner": "An answer owned by user -1",
    "too_few_answers": "By a user with too few answers",
    "no_question": "An answer whose question is missing",
    "no_pair": "In a thread that lacks an asker, or an answer by someone else",
}
MRR_OF_ALL, PAIRS_ORDERED = "mrr of all", "pairs ordered"
BESIDE_THE_LEAD = {MRR_OF_ALL: ".3f", "largest share": ".0%", "topics": ".0f"}
"""The measures that the terminal also shows where a task has them, and their formats."""
TASKS = {
    # Each task's heading, and the measure that leads its table.
    "routing": ("Who should answer? The router against its baselines", "mrr"),
    "ablation": ("What each part adds to the router", "mrr"),
    "expertise": ("Which of two answers to a question gets more votes?", PAIRS_ORDERED),
    "tags": ("Do the topics agree with the site's tags?", "ami"),
    "perplexity": ("Which author model best predicts a thread's words?", "log likelihood"),
    "interactions": ("Does C-AT find the best interaction?", "precision@5"),
}


def percent_interval(row: Row) -> str:
    if row["percent_per_tenfold"] is None:
        return ""
    return "{percent_per_tenfold:+.1f}% ({ci_low:+.1f}% to {ci_high:+.1f}%)".format_map(row)


def tags_note(is_judged: bool, tags_in_fit: bool) -> str:
    """What an evaluation has to add to its comparison with the tags, or to say in its place."""
    if not is_judged:
        return "The topics were not compared with tags, since too few questions have any."
    if tags_in_fit:
        return "Tags are no fair judge here: --fit-tags showed them to all but NMF and LDA."
    return ""
