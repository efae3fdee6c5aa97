"""Whether a fit has separated the site's subjects, and how that is said."""

from ptem_spark.common.run_warnings import RunWarning, warning
from ptem_spark.results.manifest import Manifest, TopicQuality
from ptem_spark.settings import Settings

CLEAR_AGREEMENT, NO_AGREEMENT = 0.25, 0.05
"""With tags. Sound fits of real sites have 0.15 to 0.5."""
FEWEST_TAGGED, FEWEST_SUBJECTS = 200, 3
"""With less than this, tags are too few or too much alike to judge by."""
STARTS_DISAGREE = 0.3
FEW_TOPICS = 2


def has_plain_topics(settings: Settings) -> bool:
    """Whether the fit lacks either of the settings that find a small site's subjects."""
    return not settings.context or settings.priors == "paper"


def _largest_sound_share(topics: int) -> float:
    """Half, and more where even shares would be large."""
    return min(max(0.5, 2.25 / topics), 0.9)


def _faults(quality: TopicQuality, topics: int, unit: str) -> list[str]:
    tags = quality.tag_agreement if quality.tagged >= FEWEST_TAGGED else None
    starts, faults = quality.start_agreement, []
    # A site may really have one large subject, or several ways to be divided.
    if tags is not None and tags >= CLEAR_AGREEMENT and not quality.tags_in_fit:
        return []
    if quality.largest_share > _largest_sound_share(topics):
        faults.append(f"one topic holds {quality.largest_share:.0%} of the {unit}")
    if tags is not None and tags < NO_AGREEMENT and quality.subjects >= FEWEST_SUBJECTS:
        faults.append(f"the topics have next to nothing to do with the tags (AMI {tags:z.2f})")
    if starts is not None and starts < STARTS_DISAGREE:
        faults.append(f"independent starts found different topics (NMI {starts:.2f})")
    return faults


def _remedy(settings: Settings) -> str:
    if has_plain_topics(settings):
        return (
            "Make a new `ptem fit` with the default topic settings: no --preset paper, "
            "--priors paper or --no-context."
        )
    return (
        "Check with `ptem inspect` that the questions' titles and bodies are read, and that "
        "--language is the site's. Then fit again with another --topics, or with the site's "
        "everyday words in --stop-words."
    )


def _has_warning(run: Manifest | None, code: str) -> bool:
    return run is not None and any(found["code"] == code for found in run.warnings)


def separation_warnings(
    quality: TopicQuality, settings: Settings, topics: int, unit: str, previous: Manifest | None
) -> list[RunWarning]:
    """`previous` is the run that a refit started from. `unit` is what a topic's share is of."""
    # A refit is given its number of topics by the run before it, and not by a person.
    is_handed_on = previous is not None and previous.fit.topics == topics
    is_handed_on &= _has_warning(previous, "topics_not_separated")
    is_meant = 0 < max(settings.topic_counts, default=0) <= FEW_TOPICS and not is_handed_on
    if is_meant or not (faults := _faults(quality, topics, unit)):
        return []
    text = (
        f"This fit did not separate the site's subjects: {', and '.join(faults)}. Do not rely on "
        f"its topics, or on who leads them. {_remedy(settings)}"
    )
    return [warning("topics_not_separated", text)]


def old_settings_warnings(settings: Settings, previous: Manifest | None) -> list[RunWarning]:
    """For each refit that still has the topic settings of an earlier release."""
    is_inherited = previous is not None and (
        previous.is_upgraded or _has_warning(previous, "old_topic_settings")
    )
    if not (is_inherited and has_plain_topics(settings)) or settings.preset:
        return []
    text = (
        "This refit keeps the topic settings of the earlier release that made the store. A new "
        "`ptem fit` would give better topics, with new ids."
    )
    return [warning("old_topic_settings", text)]


def described(quality: TopicQuality, documents: str, unit: str) -> list[str]:
    """A sentence for each measure."""
    said = [f"The largest topic holds {quality.largest_share:.0%} of the {unit}."]
    if quality.tag_agreement is not None:
        scale = "0 is chance, and sound fits of real sites reach 0.15 to 0.5"
        if quality.tags_in_fit:
            scale = "they are no fair judge, because --fit-tags showed them to the fit"
        said.append(
            f"The topics of {quality.tagged:,} {documents} agree with their tags at AMI "
            f"{quality.tag_agreement:z.2f} ({scale})."
        )
    if quality.start_agreement is not None:
        said.append(
            f"Independent starts agree at NMI {quality.start_agreement:.2f} (1 is the same topics)."
        )
    return said
