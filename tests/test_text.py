from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptem_spark.corpus.text import TextRules, tokenize
from ptem_spark.corpus.vocabulary import frequency_bounds
from ptem_spark.settings import Settings
from tests.preparing import lemmatized


def words(body, **rules):
    (text,) = tokenize(pa.array([body], pa.string()), TextRules.of(Settings(**rules))).to_pylist()
    return text.replace("\n", " ")


@pytest.mark.parametrize(
    "body, expected",
    [
        ("<p>Hops &amp; <b>Malt</b>&nbsp;matter</p><p>here&#39;s why</p>", "hops malt matter"),
        ("<a href=\"http://x.org/?a>b\" title='c'>lager</a><br/>stout", "lager stout"),
        (
            "see https://example.org/some-page, www.example.org or example.org/page today",
            "see today",
        ),
        ("[pale ale](http://example.org/ipa) mail bob@example.org", "pale ale mail"),
        ("run<pre><code>for (int index;;)\n</code></pre>then <code>rebase</code>", "run rebase"),
        (
            "first\n```\nprint(secret)\n```\nlast <!-- hidden --><script>alert()</script>",
            "first last",
        ),
        ("Well-known café CAFE\u0301 пиво 401k b2b 2014 x", "well-known café café пиво 401k b2b"),
        ("don't, isn’t -- the company's", "company"),
        ("price < cost and margin > zero", "price cost margin zero"),
        ("&lt;div&gt; tags", "div tags"),
        ("", ""),
        (None, ""),
    ],
)
def test_words(body, expected):
    assert words(body) == expected


def test_code_and_urls_can_be_kept():
    body = "<pre>import numpy</pre> http://example.org café"
    assert words(body, keep_code=True) == "import numpy café"
    assert words(body, keep_urls=True) == "http example org café"
    assert words(body, preset="paper") == "import numpy http example org caf"


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("ab <>/&;-\né.p$`[]C猫"), max_size=4))
def test_a_body_has_the_same_words_in_any_batch(bodies):
    together = tokenize(pa.array(["pad", *bodies], pa.string())[1:], TextRules()).to_pylist()
    assert [found.replace("\n", " ") for found in together] == [words(body) for body in bodies]


def test_a_lemma_is_shown_as_its_commonest_spelling():
    vocabulary = lemmatized(
        {"sms": 9, "geese": 2, "goose": 1, "hops": 1, "hop": 5, "ios": 3}, TextRules()
    )
    shown = {
        row["spelling"]: vocabulary.words[row["number"]] for row in vocabulary.spellings.to_pylist()
    }
    assert shown == {
        "sms": "sms",
        "geese": "geese",
        "goose": "geese",
        "hops": "hop",
        "hop": "hop",
        "ios": "ios",
    }


def test_frequency_bounds():
    assert frequency_bounds(1050, Settings()) == (5, 1050)
    assert frequency_bounds(10**6, Settings()) == (63, 10**6)
    assert frequency_bounds(10**6, Settings(preset="paper")) == (10_000, 250_000)
    assert frequency_bounds(100, Settings(min_df=0.07, max_df=0.29)) == (7, 29)


@pytest.mark.parametrize(
    "language, text, expected",
    [
        ("russian", "Ещё одна функция и эти функции: the функция", ["одна", "функция"]),
        ("spanish", "Las tablas y la tabla de los usuarios, tablas", ["tablas", "usuarios"]),
        ("portuguese", "Não é a classe, são as classes para comer; classe", ["classe", "comer"]),
        ("english", "Thanks: geese and a goose, the hop", ["hop"]),
    ],
)
def test_languages_and_added_stop_words(tmp_path, language, text, expected):
    (tmp_path / "words.txt").write_text("\ufeffGoose\r\n")
    rules = TextRules.of(
        Settings(language=language, stop_words=["thanks,é", f"@{tmp_path}/words.txt"])
    )
    spellings = Counter(tokenize(pa.array([text]), rules)[0].as_py().split())
    assert lemmatized(spellings, rules).words == expected
