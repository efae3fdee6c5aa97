"""What each check of a run concludes, in words that need no statistics."""

from ptem_spark.results.view import RunView


def _verdict(view: RunView) -> str:
    others = list(view.variants.items())[1:]
    if against := [f"“{title}”" for title, row in others if row["disagrees"]]:
        return (
            f"Take care. It was measured in {len(others)} other ways, and another conclusion comes "
            f"from {', '.join(against)}."
        )
    return f"Yes. None of {len(others)} other ways to measure it disagrees." if others else ""


def _topics(view: RunView) -> str:
    if not view.topic_quality:
        return ""
    codes = (warning["code"] for warning in view.run.record.warnings)
    found = "No, so do not rely on them." if "topics_not_separated" in codes else "No fault shows."
    return " ".join([found, *view.topic_quality])


def _convergence(view: RunView) -> str:
    if cause := view.run.why_unconverged:
        return f"No. {cause}"
    return f"Yes. It converged after {view.run.record.fit.sweeps:,} sweeps through the posts."


def _topic_count(view: RunView) -> str:
    topics = view.run.record.fit.topics
    if view.trials:
        return f"Of the {len(view.trials)} numbers that were tried, {topics} suits the site best."
    return f"{topics} were asked for, or kept from the last run. --topics auto compares several."


def _routing(view: RunView) -> str:
    routing = view.run.record.routing
    if not routing or (check := routing.check).mrr is None:
        return ""
    found = "It is not clearly better or worse than asking whoever answers most."
    if check.wins:
        found = "Yes. It is clearly better than asking whoever answers most."
    elif check.loses:
        found = "No, so route ranks by number of answers."
    elif check.wins is None:
        found = "It is not clearly worse than asking whoever answers most."
    return (
        f"{found} On {check.questions:,} recent questions it scored {check.mrr:.2f} against "
        f"{check.answer_count_mrr:.2f}, where 1 means that the best responder always came first."
    )


def conclusions(view: RunView) -> dict[str, tuple[str, str]]:
    """For each check that the run has: its question and the answer."""
    votes = view.run.record.diagnostics.vote_check
    checks = {
        "verdict": ("Does the verdict hold?", _verdict(view)),
        "topics": ("Are the topics distinct subjects?", _topics(view)),
        "convergence": ("Did the fit settle?", _convergence(view)),
        "selection": ("Why this many topics?", _topic_count(view)),
        "vote_check": ("Does the vote model fit?", votes.text if votes else ""),
        "routing": ("Does routing help?", _routing(view)),
    }
    return {name: check for name, check in checks.items() if check[1]}
