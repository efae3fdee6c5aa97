"""The `--column` flags that are likely to fit a table whose layout is not known."""

import re
import shlex

from ptem_spark.sources.names import key_of, quoted

# For each field, patterns for what other forums call it, the likeliest first.
LIKELY = {
    "id": (r"(post|message|comment|reply|answer|question)id", r"[pm]id|uuid|guid|key"),
    "parent_id": (
        r"(thread|topic|question|discussion|conversation)\.?id",
        r"(inreplyto|replyto|parent)\w*|tid",
    ),
    "owner_user_id": (
        r"(author|user|owner|poster|member|creator|sender)\.?id|uid",
        r"(author|user|owner|poster|member|creator|sender)(\.?(name|login))?|by",
    ),
    "creation_date": (r"(created|posted|creation|published)\w*", r"(post)?(date|time)\w*"),
    "score": (r"(num)?(like|upvote|vote|point|kudo|reaction)s?(count)?",),
    "body": (r"(post)?(text|content|message|html|markdown|cooked|raw|comment)", r"body\w+"),
    "title or body": (r"subject|headline|summary|question", r"(post)?(text|content|message)"),
    "post_type_id": (r"(post)?(type|kind)",),
}


def advice(missing: list[str], names: list[str]) -> str:
    found: dict[str, str] = {}
    for field in missing:
        fits = (n for own in LIKELY.get(field, ()) for n in names if re.fullmatch(own, key_of(n)))
        if name := next((name for name in fits if name not in found.values()), None):
            found[field.removeprefix("title or ")] = name
    if "post_type_id" in missing and "post_type_id" not in found:
        parents = [found.get("parent_id"), *(n for n in names if key_of(n) == "parentid")]
        if parent := next(filter(None, parents), None):
            found["post_type_id"] = f"if(nullif(string({quoted(parent)}), '') is null, 1, 2)"
    flags = " ".join(f"--column {shlex.quote(f'{field}={name}')}" for field, name in found.items())
    text = "Name another column for it with --column FIELD=COLUMN."
    if flags:
        text += f" These may fit, and `ptem inspect` shows whether they do: {flags}"
    if "score" in missing and "score" not in found:
        text += " For a forum with no votes, give --column score=0."
    return text
