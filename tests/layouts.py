"""Writes threads as each forum would export them. A thread is a dump's question with its `answers`."""

import json
from compression import zstd
from html import escape

import pandas as pd

FIRST_POST = 10**6
"""Added to a question's id for its post's, where the two are separate series."""


def threads_of(posts, users):
    """From a dump's tables."""
    names = dict(zip(users.Id, users.DisplayName, strict=True))
    rows = [
        {key: value for key, value in row.items() if pd.notna(value)}
        for row in posts.astype({c: "Int64" for c in posts if c.endswith(("Id", "Count"))}).to_dict(
            "records"
        )
    ]
    for row in rows:
        row |= {
            "name": names.get(row.get("OwnerUserId")),
            "time": pd.Timestamp(row["CreationDate"]).floor("s"),
        }
        row |= {
            "tags": row.get("Tags", "").replace("<", "").replace(">", " ").split(),
            "answers": [],
        }
    questions = {row["Id"]: row for row in rows if row["PostTypeId"] == 1}
    for row in (row for row in rows if row["PostTypeId"] == 2 and row["ParentId"] in questions):
        (question := questions[row["ParentId"]])["answers"].append(row)
        row["accepted"] = question.get("AcceptedAnswerId") == row["Id"]
    return list(questions.values())


def _iso(post):
    return post["time"].isoformat() + ".000Z"


def discourse_posts(thread):
    for number, post in enumerate([thread, *thread["answers"]], 1):
        likes = max(post["Score"], 0)
        yield {
            "id": post["Id"] + FIRST_POST * (number == 1),
            "topic_id": thread["Id"],
            "post_number": number,
            "post_type": 1,
            "user_id": post.get("OwnerUserId"),
            "username": post["name"],
            "created_at": _iso(post),
            "cooked": post["Body"],
            "score": 12.5,
            "actions_summary": [
                {"id": 3, "can_act": True},
                *[{"id": 2, "count": likes}] * bool(likes),
            ],
            "accepted_answer": post.get("accepted", False),
            "hidden": False,
            "deleted_at": None,
        }


def discourse_topic(thread):
    posts = list(discourse_posts(thread))
    topic = {
        "id": thread["Id"],
        "title": thread["Title"],
        "tags": thread["tags"],
        "archetype": "regular",
    }
    return {"post_stream": {"posts": posts, "stream": [post["id"] for post in posts]}} | topic


def discourse_topics(threads, folder):
    for thread in threads:
        (folder / f"topic-{thread['Id']}.json").write_text(json.dumps(discourse_topic(thread)))


def discourse_single_posts(threads, folder):
    for thread in threads:
        (own := folder / f"{thread['time']:%Y-%m}").mkdir(exist_ok=True)
        for post in discourse_posts(thread):
            post |= {
                "topic_title": thread["Title"],
                "tags": [{"id": 1, "name": t} for t in thread["tags"]],
            }
            (own / f"{post['id']}.json").write_text(json.dumps(post, indent=2))


def discourse_tables(threads):
    posts = pd.DataFrame(post for thread in threads for post in discourse_posts(thread))
    posts["like_count"] = [own[-1].get("count", 0) for own in posts.pop("actions_summary")]
    posts["created_at"] = pd.to_datetime(posts.created_at).dt.tz_localize(None)
    solved = posts[posts.pop("accepted_answer")]
    users = pd.DataFrame(
        {"id": posts.user_id, "username": posts.pop("username"), "title": "Member"}
    )
    tags = sorted({tag for thread in threads for tag in thread["tags"]})
    links = [(thread["Id"], tags.index(tag)) for thread in threads for tag in thread["tags"]]
    return {
        "posts": posts,
        "topics": pd.DataFrame(
            {"id": own["Id"], "title": own["Title"], "archetype": "regular"} for own in threads
        ),
        "users": users.dropna().drop_duplicates(),
        "solved": pd.DataFrame({"topic_id": solved.topic_id, "answer_post_id": solved.id}),
        "tags": pd.DataFrame({"id": range(len(tags)), "name": tags, "pm_topic_count": 0}),
        "topic_tags": pd.DataFrame(links, columns=["topic_id", "tag_id"]),
        "polls": pd.DataFrame(
            {"id": [threads[0]["Id"]], "title": "zzz", "created_at": "2020-01-01"}
        ),
    }


def discourse_csv(threads, folder):
    for name, table in discourse_tables(threads).items():
        table.replace({True: "t", False: "f"}).to_csv(
            folder / f"{name}.csv", index=False, na_rep="NULL"
        )


def discourse_parquet(threads, folder):
    for name, table in discourse_tables(threads).items():
        table.to_parquet(folder / f"{name}.parquet")


def stack_exchange(threads, folder):
    def post(row):
        owner = {"user_id": row["OwnerUserId"]} if "OwnerUserId" in row else {}
        own = {
            "score": row["Score"],
            "creation_date": int(row["time"].timestamp()),
            "body": row["Body"],
        }
        return own | {"owner": owner | {"display_name": escape(row["name"] or "gone")}}

    questions = [
        post(own)
        | {"question_id": own["Id"], "title": escape(own["Title"]), "tags": own["tags"]}
        | {"link": f"https://example.org/questions/{own['Id']}/slug"}
        for own in threads
    ]
    answers = [
        post(own)
        | {"answer_id": own["Id"], "question_id": own["ParentId"], "is_accepted": own["accepted"]}
        for thread in threads
        for own in thread["answers"]
    ]
    (folder / "answers.json").write_text(json.dumps(answers, indent=2))
    for page in range(0, len(questions), 100):
        content = {"items": questions[page : page + 100], "has_more": True}
        (folder / f"page{page}.json").write_text(json.dumps(content))


def reddit(threads, folder):
    def post(row):
        own = {
            "id": str(row["Id"]),
            "created_utc": int(row["time"].timestamp()),
            "score": row["Score"],
        }
        return own | {"author": str(row.get("OwnerUserId", "[deleted]"))}

    tables = {
        "submissions": [
            post(t) | {"title": escape(t["Title"]), "selftext": t["Body"]} for t in threads
        ],
        "comments": [
            post(own) | {"link_id": f"t3_{t['Id']}", "parent_id": "t1_other", "body": own["Body"]}
            for t in threads
            for own in t["answers"]
        ],
    }
    for name, rows in tables.items():
        options = {zstd.CompressionParameter.window_log: 28}
        with zstd.open(folder / f"hobby_{name}.zst", "wt", options=options) as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)


def github(threads, folder):
    """As `gh api graphql --paginate` writes it, with nothing between the pages."""

    def post(row):
        author = {"login": str(row["OwnerUserId"])} if "OwnerUserId" in row else None
        own = {
            "id": str(row["Id"]),
            "createdAt": _iso(row),
            "bodyHTML": row["Body"],
            "author": author,
        }
        return own | {"upvoteCount": max(row["Score"], 0), "isAnswer": row.get("accepted", False)}

    def discussion(thread):
        comments = [post(own) for own in thread["answers"]]
        if len(comments) > 2:
            comments[0]["replies"] = {"nodes": [comments.pop(), None]}
        return post(thread) | {
            "id": f"D_{thread['Id']}",
            "number": thread["Id"],
            "title": thread["Title"],
            "url": f"https://example.org/owner/name/discussions/{thread['Id']}",
            "labels": {"nodes": [{"name": tag} for tag in thread["tags"]]},
            "comments": {"totalCount": len(comments), "edges": [{"node": own} for own in comments]},
        }

    pages = (list(map(discussion, threads[at : at + 50])) for at in range(0, len(threads), 50))
    texts = (json.dumps({"data": {"repository": {"discussions": {"nodes": own}}}}) for own in pages)
    (folder / "discussions.json").write_text("".join(texts))


WRITERS = (
    *(discourse_topics, discourse_single_posts, discourse_csv, discourse_parquet),
    *(stack_exchange, reddit, github),
)
