"""The input's posts, scanned once, tokenized and accounted for."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ptem_spark.common.run_warnings import RunWarning, counted, warning
from ptem_spark.corpus import audit as audits
from ptem_spark.corpus.audit import BAD_ROW, KEPT, LIVE, Audit, TableAudit
from ptem_spark.corpus.boilerplate import Boilerplate, find_boilerplate
from ptem_spark.corpus.languages import language_warnings
from ptem_spark.corpus.placeholders import is_always_nobody
from ptem_spark.corpus.screening import count_orphans, missing_questions, screen, without_owners
from ptem_spark.corpus.text import TextRules, tokenize, tokenize_titles
from ptem_spark.errors import passing_on_input_errors
from ptem_spark.sources.fields import ANSWER, INCIDENTAL_FIELDS, QUESTION, USER_FIELDS, VOTE_FIELDS
from ptem_spark.sources.posts import Forum
from ptem_spark.sources.selection import NOT_SELECTED
from ptem_spark.spark.workers import lighten_worker

HAS_TEXT = f"fate in ('{KEPT}', 'question')"
OWNED = (KEPT, NOT_SELECTED)
WORD_COLUMNS = ("title_words", "body_words")
SAMPLED_POSTS, SAMPLED_END = 20_000, 1000
"""These bound the driver's memory. Of a long post it gets this many characters from each end."""

Step = Callable[[pa.RecordBatch], pa.RecordBatch]


@dataclass(frozen=True)
class Posts:
    frame: DataFrame
    """The standard fields and `fate`, with `text` and its `length` in place of the body.

    A question's text starts with its title, which is `title_length` words long.
    """
    audit: Audit
    others: dict[str, tuple[DataFrame, TableAudit]]
    """The votes and the users, where the input has them."""
    warnings: list[RunWarning]
    placeholder_owners: list[str]
    boilerplate: Boilerplate
    """What the texts have lost."""

    @property
    def fingerprint(self) -> str:
        others = [(role, a.sound_rows, a.fingerprint) for role, (_, a) in self.others.items()]
        return hashlib.sha256(repr((self.audit.fingerprint, others)).encode()).hexdigest()[:32]

    def all_warnings(self) -> list[RunWarning]:
        """For a whole site, which should have its answers' questions. It takes another scan."""
        return self.warnings + missing_questions(*self.orphans, self.audit)

    @cached_property
    def orphans(self) -> tuple[int, str | None]:
        return count_orphans(self.frame)

    def sound(self, role: str) -> DataFrame | None:
        if role not in self.others or not self.others[role][1].sound_rows:
            return None
        return self.others[role][0].where("problem is null").drop("problem", "raw")

    def bad_rows(self) -> DataFrame | None:
        """`table`, `problem` and `raw`."""
        tables = {role: frame for role, (frame, audit) in self.others.items() if audit.bad_rows}
        if self.audit.first_problem:
            tables["posts"] = self.frame.where(F.col("fate") == BAD_ROW)
        found = None
        for role, frame in tables.items():
            is_bad = f"fate = '{BAD_ROW}'" if role == "posts" else "problem is not null"
            rows = frame.where(is_bad).select(F.lit(role).alias("table"), "problem", "raw")
            found = rows if found is None else found.union(rows)
        return found

    def _distinct(self, fates: str) -> DataFrame:
        rows = self.frame.where(fates)
        if not self.audit.dropped["duplicate"]:
            return rows
        largest = "max({}) over (partition by origin, id)".format
        rows = rows.withColumns({f.name: F.expr(largest(f.name)) for f in INCIDENTAL_FIELDS})
        return rows.dropDuplicates(["origin", "id"])

    def named(self, frame: DataFrame) -> DataFrame:
        """Adds the `display_name` of each row's `user_id`."""
        if (users := self.sound("users")) is None:
            return frame.withColumn("display_name", F.lit(None).cast("string"))
        names = users.groupBy(F.col("id").alias("user_id")).agg(
            F.min("display_name").alias("display_name")
        )
        return frame.join(names, "user_id", "left")

    def answers(self, fates: tuple[str, ...] = OWNED) -> DataFrame:
        """By default, those that count toward popularity. Those to be modelled are `selected`."""
        return self._distinct(f"post_type_id = {ANSWER} and fate in {fates}").selectExpr(
            "id as answer_id",
            "parent_id as question_id",
            f"if(fate in {OWNED}, owner_user_id, null) as user_id",
            "creation_date as time",
            "greatest(score, 0) as votes",
            f"fate = '{KEPT}' as selected",
            "coalesce(community_owned_date, 0) as is_wiki",
            "text",
            "length",
        )

    def questions(self) -> DataFrame:
        """What `in_threads` needs, with the texts of those that are selected."""
        return self._distinct(f"post_type_id = {QUESTION} and fate in {LIVE}").selectExpr(
            "id as question_id",
            "owner_user_id as asker_id",
            "creation_date as asked_at",
            "accepted_answer_id as accepted_id",
            "if(view_count >= 0, view_count, null) as views",
            "if(isnull(score), null, greatest(score, 0)) as question_votes",
            *("title", "tags", "text", "title_length"),
        )

    def thread_rows(self) -> DataFrame:
        """Questions and kept answers, with the columns that `Discussions` takes, but for names."""
        return self._distinct(HAS_TEXT).selectExpr(
            "id",
            "if(fate = 'question', id, parent_id) as question_id",
            "nullif(owner_user_id, '-1') as user_id",
            "fate = 'question' as is_question",
            "creation_date as time",
            "greatest(score, 0) as votes",
            *("accepted_answer_id", "title", "tags", "text", "length", "title_length"),
        )


def _tokenize(batch: pa.RecordBatch, rules: TextRules) -> pa.RecordBatch:
    # One string a post is far cheaper for the JVM to cache and shuffle than an array.
    title, body = tokenize_titles(batch["title"], rules), tokenize(batch["body"], rules)
    return (
        batch.drop_columns("body")
        .append_column("title_words", title)
        .append_column("body_words", body)
    )


def _word_counts(texts: pa.Array) -> pa.Array:
    return pc.add(pc.count_substring(texts, " "), pc.not_equal(texts, "").cast(pa.int32()))


def _join_text(batch: pa.RecordBatch, boilerplate: Boilerplate) -> pa.RecordBatch:
    title, body = batch["title_words"], boilerplate.removed_from(batch["body_words"])
    text = pc.ascii_trim_whitespace(pc.binary_join_element_wise(title, body, " "))
    return pa.record_batch(
        {name: batch[name] for name in batch.column_names if name not in WORD_COLUMNS}
        | {"text": pc.if_else(pc.equal(text, ""), None, text)}
        | {"length": _word_counts(text), "title_length": _word_counts(title)}
    )


def with_text(batch: pa.RecordBatch, rules: TextRules, boilerplate: Boilerplate) -> pa.RecordBatch:
    return _join_text(_tokenize(batch, rules), boilerplate)


def _mapped(frame: DataFrame, like: DataFrame, step: Step) -> DataFrame:
    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        lighten_worker()
        yield from map(step, batches)

    return frame.mapInArrow(run, like.schema)


def _textless(frame: DataFrame) -> DataFrame:
    return frame.drop("body", *WORD_COLUMNS).selectExpr(
        "*", "string(null) as text", "0 as length", "0 as title_length"
    )


def _tokenized(
    classified: DataFrame, rules: TextRules | None, boilerplate: Boilerplate | None
) -> DataFrame:
    """While the boilerplate is still to be found, it has WORD_COLUMNS in place of `text`."""
    of_questions = {
        name: F.expr(f"if(fate = 'question', {name}, null)") for name in ("title", "tags")
    }
    body = f"if({HAS_TEXT}, body, null)"
    classified = classified.withColumns(of_questions | {"body": F.expr(body)})
    classified = classified.drop("deletion_date")
    if rules is None:
        return _textless(classified)
    if boilerplate is not None:
        step = partial(with_text, rules=rules, boilerplate=boilerplate)
        return _mapped(classified, _textless(classified), step)
    like = classified.drop("body").selectExpr("*", *(f"string(null) as {c}" for c in WORD_COLUMNS))
    return _mapped(classified, like, partial(_tokenize, rules=rules))


def lazy_posts(
    forum: Forum, rules: TextRules, allow_bad_rows: bool, boilerplate: Boilerplate
) -> Posts:
    """New posts as a plan alone, which starts no job and caches nothing."""
    checked = audits.checked_when_run(audits.classify(forum.posts), allow_bad_rows)
    owned = without_owners(checked, is_always_nobody(forum.parsing))
    frame = _tokenized(owned, rules, boilerplate if rules.finds_terms else Boilerplate())
    return Posts(frame, Audit.assumed(), {}, forum.warnings, [], boilerplate)


def _sample(frame: DataFrame, audit: Audit) -> tuple[pa.Array, pa.Array]:
    """The words and threads of some posts, which their ids alone choose."""
    posts = audit.answers + audit.dropped["question"]
    ends = f"concat(left(body_words, {SAMPLED_END}), '\\n', right(body_words, {SAMPLED_END}))"
    rows = (
        frame.where(f"{HAS_TEXT} and body_words != ''")
        .where(f"pmod(xxhash64(id), {max(posts, 1)}) < {SAMPLED_POSTS}")
        .selectExpr(
            f"if(length(body_words) > {2 * SAMPLED_END}, {ends}, body_words)",
            "xxhash64(if(fate = 'question', id, coalesce(parent_id, id)))",
        )
        .collect()
    )
    return pa.array([r[0] for r in rows], pa.string()), pa.array([r[1] for r in rows], pa.int64())


def _bad_row_warnings(
    audit: Audit, others: dict[str, tuple[DataFrame, TableAudit]]
) -> list[RunWarning]:
    tables = {"posts": (audit.dropped.get(BAD_ROW, 0), audit.first_problem)}
    tables |= {role: (own.bad_rows, own.first_problem) for role, (_, own) in others.items()}
    return [
        warning("bad_rows", f"The {role} have {counted(count, 'bad row')}, set aside: {problem}.")
        for role, (count, problem) in tables.items()
        if count
    ]


@contextmanager
def read_posts(
    forum: Forum,
    rules: TextRules | None,
    allow_bad_rows: bool,
    boilerplate: Boilerplate | None = None,
) -> Iterator[Posts]:
    """The result is cached until the block ends. Without `rules`, it has no text.

    `boilerplate` is that of a run which the posts are new to. Otherwise their own is found.
    """
    if not (rules and rules.finds_terms):
        boilerplate = Boilerplate()
    with ExitStack() as caches:

        def cached(frame: DataFrame) -> DataFrame:
            caches.callback(frame.persist(StorageLevel.DISK_ONLY).unpersist)
            return frame

        if forum.shared is not None:
            cached(forum.shared)
        posts, others = cached(_tokenized(audits.classify(forum.posts), rules, boilerplate)), {}
        with passing_on_input_errors():
            audit = (screened := screen(posts, forum, allow_bad_rows)).audit
            for role, table, fields in (
                ("votes", forum.votes, VOTE_FIELDS),
                ("users", forum.users, USER_FIELDS),
            ):
                if table is not None:
                    others[role] = table, (found := audits.audit_table(cached(table), fields))
                    # A user whose row is bad only lacks a name.
                    if not allow_bad_rows and role == "votes":
                        audits.refuse_bad_rows(role, found.bad_rows, found.first_problem)
        warnings = forum.warnings + screened.warnings + _bad_row_warnings(audit, others)
        frame = screened.frame
        if boilerplate is None:
            assert rules is not None
            texts, threads = _sample(frame, audit)
            warnings += language_warnings(texts, rules.language)
            boilerplate = find_boilerplate(texts, threads)
            join_text = partial(_join_text, boilerplate=boilerplate)
            frame = cached(_mapped(frame, _textless(frame), join_text))
        yield Posts(frame, audit, others, warnings, screened.placeholder_owners, boilerplate)
