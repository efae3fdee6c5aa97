"""The layouts in which forums export their posts. `declarations.py` says how to read one."""

from ptem_spark.sources.declarations import (
    TAG,
    THREAD,
    USER,
    Declaration,
    Record,
    first,
    number,
    reason,
    tags_in,
    yes,
)
from ptem_spark.sources.fields import ANSWER, QUESTION

# A post's `score` is a measure of attention. Its likes are the action with id 2.
ACTIONS = "from_json(lower({actions_summary}), 'array<struct<id: string, count: string>>')"
LIKES = (
    f"coalesce({{like_count}}, try_element_at(filter({ACTIONS}, own -> own.id = '2'), 1).count, "
    f"if({ACTIONS} is null, {{actions_summary}}, null), '0')"
)
DISCOURSE_TOPIC: dict[str, str | int] = {
    "kind": THREAD,
    "thread": "{id}",
    "title": "{title}",
    "tags": tags_in("{tags}"),
    "view_count": "{views}",
    "accepted_answer_id": "{accepted_answer_post_id}",
    "thread_aside": reason(
        private="{archetype} = 'private_message'",
        hidden=f"{{visible}} is not null and not {yes('visible')}",
        deleted="{deleted_at} is not null",
    ),
}
DISCOURSE = Declaration(
    "Discourse",
    (
        Record(
            ("topic_id", "post_number", "cooked|raw|post_type"),
            {
                "kind": f"if({number('post_number')} = 1, {QUESTION}, {ANSWER})",
                "thread": "{topic_id}",
                "id": "{id}",
                "owner_user_id": first("user_id", "username"),
                "name": "{username}",
                "creation_date": "{created_at}",
                "version": "{updated_at}",
                "score": LIKES,
                "body": first("cooked", "raw"),
                "title": "coalesce({topic_title}, {title}, replace({topic_slug}, '-', ' '))",
                "tags": tags_in("{tags}"),
                "is_accepted": yes("accepted_answer"),
                "community_owned_date": yes("wiki"),
                "aside": reason(
                    private=f"{number('post_type')} = 4",
                    hidden=yes("hidden"),
                    deleted=f"{{deleted_at}} is not null or {yes('user_deleted')}",
                    moderation=f"{number('post_type')} != 1",
                    system=f"{number('user_id')} < 1",
                ),
                "thread_aside": reason(
                    private=f"{first('topic_archetype', 'archetype')} = 'private_message'"
                ),
            },
        ),
        Record(("id", "title", "archetype|posts_count|_ptem_holds|table.topics"), DISCOURSE_TOPIC),
        Record(
            ("topic_id", "answer_post_id"),
            {"kind": THREAD, "thread": "{topic_id}", "accepted_answer_id": "{answer_post_id}"},
        ),
        Record(
            ("topic_id", "tag_id"), {"kind": THREAD, "thread": "{topic_id}", "tag_id": "{tag_id}"}
        ),
        Record(("id", "username"), {"kind": USER, "owner_user_id": "{id}", "name": "{username}"}),
        Record(("id", "name", "pm_topic_count"), {"kind": TAG, "tag_id": "{id}", "tags": "{name}"}),
    ),
    nested=("post_stream.posts", "latest_posts", "topic_list.topics"),
    link="/t/{id}",
    lacking_threads=(
        "Only Discourse's table `topics` tells which posts are private messages, and the input "
        "has none. Put it beside the posts, unless they are all public."
    ),
)

EXCHANGE_POST: dict[str, str | int] = {
    "owner_user_id": "{owner.user_id}",
    "name": "{owner.display_name}",
    "creation_date": "{creation_date}",
    "version": "{last_activity_date}",
    "score": "{score}",
    "body": first("body", "body_markdown"),
    "community_owned_date": "{community_owned_date}",
}
STACK_EXCHANGE = Declaration(
    "Stack Exchange API",
    (
        Record(
            ("answer_id", "question_id|is_accepted", "creation_date"),
            EXCHANGE_POST
            | {
                "kind": ANSWER,
                "thread": first("question_id", "^question_id"),
                "id": "{answer_id}",
                "is_accepted": yes("is_accepted"),
            },
        ),
        Record(
            ("question_id", "title", "creation_date"),
            EXCHANGE_POST
            | {
                "kind": QUESTION,
                "thread": "{question_id}",
                "title": "{title}",
                "tags": "{tags}",
                "view_count": "{view_count}",
                "accepted_answer_id": "{accepted_answer_id}",
            },
        ),
        Record(
            ("user_id", "display_name"),
            {"kind": USER, "owner_user_id": "{user_id}", "name": "{display_name}"},
        ),
    ),
    nested=("items", "answers"),
    link="/q/{id}",
    address=("link", r"(https://[^/]+)/"),
    is_discussion=False,
    is_escaped=True,
)

REDDIT_POST: dict[str, str | int] = {
    "owner_user_id": "nullif({author}, '[deleted]')",
    "creation_date": "{created_utc}",
    "version": first("retrieved_on", "retrieved_utc"),
    "score": first("score", "ups"),
    "aside": reason(
        system="{author} = 'AutoModerator'",
        moderation="{distinguished} in ('moderator', 'admin')",
        hidden="{body} in ('[removed]', '[deleted]') and {author} != '[deleted]'",
    ),
}
REDDIT = Declaration(
    "Reddit",
    (
        Record(
            ("link_id", "created_utc"),
            REDDIT_POST
            | {
                "kind": ANSWER,
                "thread": "regexp_replace({link_id}, '^t3_', '')",
                "id": "{id}",
                "body": "{body}",
            },
        ),
        Record(
            ("title", "created_utc"),
            REDDIT_POST
            | {
                "kind": QUESTION,
                "thread": "{id}",
                "title": "{title}",
                "body": "if({selftext} in ('[removed]', '[deleted]'), null, {selftext})",
                "tags": "replace(trim({link_flair_text}), ' ', '-')",
            },
        ),
    ),
    nested=("data", "children", "replies"),
    link="https://www.reddit.com/comments/{id}",
    is_escaped=True,
)

GITHUB_POST: dict[str, str | int] = {
    "owner_user_id": "{author.login}",
    "creation_date": "{createdAt}",
    "version": "{updatedAt}",
    "body": first("bodyHTML", "body", "bodyText"),
    # A reply cannot be upvoted, but can get reactions.
    "score": "coalesce(nullif({upvoteCount}, '0'), {reactions.totalCount}, '0')",
    "aside": reason(
        hidden=yes("isMinimized"),
        deleted="{deletedAt} is not null",
        system="{author.__typename} = 'Bot' or {author.login} rlike '^github-actions$|.bot]$'",
    ),
}
GITHUB = Declaration(
    "GitHub Discussions",
    (
        Record(
            ("number", "title", "createdAt"),
            GITHUB_POST
            | {
                "kind": QUESTION,
                "thread": "{number}",
                "title": "{title}",
                "tags": tags_in(first("labels.nodes", "labels.edges", "labels")),
                "accepted_answer_id": first("answer.id", "answer.url"),
            },
        ),
        Record(
            ("^number|discussion.number", "createdAt"),
            GITHUB_POST
            | {
                "kind": ANSWER,
                "thread": first("^number", "discussion.number"),
                "id": first("id", "url", "databaseId"),
                "is_accepted": yes("isAnswer"),
            },
        ),
    ),
    nested=(
        *("data", "repository", "discussions", "discussion", "search"),
        *("comments", "replies", "nodes", "edges", "node"),
    ),
    link="/discussions/{id}",
    address=("url", r"(https://.+)/discussions/"),
)

FORUMS = (DISCOURSE, STACK_EXCHANGE, REDDIT, GITHUB)
