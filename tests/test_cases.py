"""Small made-up sites whose text once misled a fit, with all defaults."""

import pytest

from ptem_spark.settings import Settings
from tests.preparing import prepared
from tests.support import fit_shards

pytestmark = pytest.mark.integration


@pytest.mark.parametrize(
    "case, sizes, leading",
    [
        ("small-site-one-topic", [48] * 5, set()),
        ("cpp-csharp", [36] * 6, {"c++", "c#", "r", "f#"}),
        ("chinese", [60] * 3, set()),
        *(
            pytest.param(case, [60] * 3, set(), marks=pytest.mark.slow)
            for case in ("latex", "plain-text-angles", "discourse-markup", "bbcode")
        ),
    ],
)
def test_each_theme_gets_a_topic(spark, data, tmp_path, case, sizes, leading):
    corpus = prepared(spark, data.parent / "cases" / case / "posts.csv", tmp_path, Settings())
    tables = fit_shards(corpus, Settings(), tmp_path)
    assert tables["topics"]["answers"].to_pylist() == sizes
    assert leading <= {words[0] for words in tables["topics"]["top_words"].to_pylist()}
    assert tables["answers"].to_pandas().groupby("question_id").topic.nunique().max() == 1
