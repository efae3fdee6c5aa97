"""A made-up site with planted topics and authorities.

User 10·t + 1 is the authority on theme t, and writes the accepted answers there. Users
10·t + 2 to 10·t + 5 also answer on it. Users from 100 only ask, each on one theme.
"""

import numpy as np
import pandas as pd

from ptem_spark import open_run
from ptem_spark.simulation.themes import THEMES

THEME_WORDS = [words.split() for words in THEMES.values()][:4]
HOSTILE = '</script><img src=x onerror="document.title=1">\x1b[2J[red]{{ 7*7 }}'
START = pd.Timestamp("2020-01-01")


def authority_on(theme):
    return 10 * theme + 1


def topics_of_themes(store):
    """Each theme's topic in a fit of the community: where its second word is most probable."""
    words = open_run(store).table("topic_words").to_pandas().sort_values("probability")
    return [int(words[words.word == own[1]].topic.iloc[-1]) for own in THEME_WORDS]


def community(threads=240, seed=0):
    """Its posts and its users."""
    random, rows = np.random.default_rng(seed), []

    def post(kind, owner, theme, length, time, **more):
        words = " ".join(random.choice(THEME_WORDS[theme][:15], length))
        row = {
            "id": len(rows) + 1,
            "post_type_id": kind,
            "owner_user_id": owner,
            "creation_date": time,
        }
        rows.append(row | {"body": f"<p>{words}</p>", "score": 0} | more)

    for thread in range(threads):
        asker, time = 100 + random.integers(20), START + pd.Timedelta(days=thread, seconds=thread)
        theme, question = asker % 4, len(rows) + 1
        title = (
            f"{THEME_WORDS[theme][0]} {HOSTILE}" if theme == 0 else THEME_WORDS[theme][thread % 15]
        )
        post(
            1,
            asker,
            theme,
            10,
            time,
            title=title,
            tags=f"<theme{theme}>",
            accepted_answer_id=question + 1,
        )
        helpers = 10 * theme + 2 + random.choice(4, random.integers(3), replace=False)
        for place, user in enumerate([authority_on(theme), *helpers], 1):
            score = random.poisson(6 if place == 1 else 1)
            post(
                2,
                user,
                theme,
                20,
                time + pd.Timedelta(hours=place),
                parent_id=question,
                score=score,
            )
    posts = pd.DataFrame(rows).astype({"parent_id": "Int64", "accepted_answer_id": "Int64"})
    ids = sorted(set(posts.owner_user_id))
    names = [HOSTILE if user == authority_on(0) else f"member {user}" for user in ids]
    return posts, pd.DataFrame({"id": ids, "display_name": names})
