"""What the terminal and the report call things."""

VOTE_MODEL_TITLES = {
    "adjusted": "Adjusted",
    "adjusted_as_of": "Adjusted, earlier votes only",
    "paper": "The paper's model",
}
TERM_TITLES = {
    "popularity": "popularity (β2)",
    "expertise": "topical expertise (β1)",
    "skill": "general skill",
    "activity": "activity",
    "intercept": "intercept (β0)",
    "dispersion": "dispersion (ξ)",
}
DROP_REASONS = {
    "after_until": "Posted from --until on",
    "bad_row": "Malformed, or has a value that cannot be read",
    "superseded": "An older version, by --latest-by",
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
TASKS = {
    # Each task's heading, and the measure that leads its table.
    "routing": ("Who should answer? The router against its baselines", "mrr"),
    "ablation": ("What each part adds to the router", "mrr"),
    "perplexity": ("Which author model best predicts a thread's words?", "log likelihood"),
    "interactions": ("Does C-AT find the best interaction?", "precision@5"),
}
