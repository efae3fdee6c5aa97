"""What `--tokens terms` keeps of a post, and what `unicode` must go on keeping."""

import csv
import subprocess
import sys
import time
from collections import Counter

import pyarrow as pa
import pytest

from ptem_spark.corpus.boilerplate import find_boilerplate
from ptem_spark.corpus.languages import language_warnings
from ptem_spark.corpus.text import TextRules, stop_words, tokenize, tokenize_titles
from tests.preparing import lemmatized
from tests.support import DATA
from tests.test_text import words

NAMES = [
    ("C++, C#, F#, R, C, .NET and node.js", "c++ c# f# r c .net node.js"),
    ("asp.net/mvc, node.js/express C/C++ R/Python", "asp.net mvc node.js express c c++ r python"),
    ("Objective-C g++ Vue.js d3.js python3 c++11", "objective-c g++ vue.js d3.js python3 c++11"),
    ("Use C++. Or (C#). Or **R**. Learn C. It runs", "use c++ c# r learn c runs"),
    ("C#.NET C#-based Akka.NET .NET4.5 C♯ R&amp;D", "c# .net c# based akka .net .net c# r&d"),
    ("e.g. the end.Next year...net gain i++ x", "end next year net gain"),
    ("a) hops\nb) malt\nc) yeast\nC. water (c) 2020", "hops malt yeast water"),
    ("Arthur C. Clarke, C. S. Lewis and J. R. Smith", "arthur clarke lewis smith"),
    ("a/b a/c 20°C -r f(c) D.C. c'est r/beer C:\\temp", "est beer temp"),
    ("example.net/a shop.info/b my.org:80/c bob@my-site.com Amazon.co.uk", "amazon"),
    ("photo.JPG, setup.py, main.c, index.js, a .pdf", "photo setup main index pdf"),
]
FORMULAS = [
    (r"area $\pi r^2$ and $$\frac{ab}{cd}$$ or \(xy+yz\), \[\sum_k ab\] done", "area done"),
    ("sum\n\\begin{align*}ab &= cd\\\\\n\nef\\end{align*} the $n$th $ ab + cd $ term", "sum term"),
    ("`code` and \\(ab_1 * cd_1 * ef\\) $ab<cd$ or $ef>gh$", "code"),
    (r"bare \alpha, \mathbf{vec} and DOMAIN\user", "bare domain user"),
    ("$5 for tea and $10 for ale, or $5-$8", "tea ale"),
    ("5$/month or 50$/year; make $$ selling apps, more $$", "month year make selling apps"),
    (
        r"pay $5 per pint where $\alpha_{max}$ holds \[edited later\]",
        "pay per pint holds edited later",
    ),
]
MARKUP = [
    ("If width<height then swap, unless width>limit", "width height swap unless width limit"),
    ("<p>when aa<b and cost>dd</p><pre>code</pre>List<String>", "aa cost dd list string"),
    (
        '<video controls src=a.mp4>clip</video><x-y a b="c">long<wbr>word<o:p></o:p>',
        "clip longword",
    ),
    ("[QUOTE=ann;1]one [quote]two[/quote] three[/QUOTE][b]mine[/b] [sic]", "mine sic"),
    (
        "see [code:1a]<table>\n\n    var[/code:1a] [glow=red]shiny[/glow] [img]a.png[/img]",
        "see shiny",
    ),
    ('[quote="ann"]\ntheirs\n[/quote]\n> also theirs\n\n[mine](/relative/path)', "mine"),
    ("run\n\n    pip install thing\n\n~~~sh\nmake\n~~~\nthen `<div>`", "run div"),
    ("\tThe first paragraph is indented\n\n    so is this one.", "first paragraph indented one"),
    ("![a caption](a.png) [label][1]\n\n[1]: /some/target 'Title'", "label"),
    ("> theirs\nmine\n&gt; theirs\n\n>!spoiler!<", "mine spoiler"),
    ("<blockquote>aa<blockquote>bb</blockquote>cc</blockquote>mine", "mine"),
    ("<ul><li><p>item</p>\n\n    <p>nested</p></li></ul>", "item nested"),
    (
        '<p>mine <a class="inline-onebox">Page</a></p><figure><figcaption>Cap</figcaption></figure>',
        "mine",
    ),
    (
        '<aside class="quote"><div class="title">ann:</div><blockquote>lone</blockquote></aside>',
        "lone",
    ),
    ("> nothing else", "nothing else"),
]
MAILS = [
    ("mine\n\nOn Mon, 4 May 2020, Ann <a@b.org>\nwrote:\n> theirs\nreply", "mine reply"),
    ("Am 4.5.2020 schrieb Ann Lee:\n> ihres\nmeins", "meins"),
    ("`mine`\n-- \nAnn Lee\nAcme Ltd", "mine"),
    ("<p>mine<br>-- <br>Ann Lee</p>", "mine"),
    ("mine\r\n\r\nSent from my iPhone\r\n", "mine"),
    ("mine\n_______________\nHops mailing list\nhops@example.org", "mine"),
    ("mine\n-----Original Message-----\nFrom: Ann\ntheirs", "mine"),
    ("first\n--\n" + "the " * 20 + "second", "first second"),
]
CHARACTERS = [
    ("hy\u00adphen hy&shy;phen zero\u200bwidth می\u200cخواهم", "hyphen hyphen zerowidth میخواهم"),
    ("&amp;#x200B; fish &amp;amp; chips&amp;nbsp;Acme™ ❤\ufe0f\ufe0f", "fish chips acme"),
    ("你好，我的服务器用C++和R，见http://example.org/a。刹车坏了", "服务器 c++ r 见 刹车 坏"),
    ("データベースの接続ができませんでした", "データベース 接続"),
    ("ผมชอบต้มยำและน้ำครับ", "ชอบ ต้มยำ น้ำ"),
]


@pytest.mark.parametrize("body, expected", NAMES + FORMULAS + MARKUP + MAILS + CHARACTERS)
def test_terms(body, expected):
    assert words(body) == expected


def test_code_and_urls_can_be_kept_in_any_markup():
    body = (
        "[code]alpha[/code]\n\n    beta = 1\n\n[link](http://gamma.org) [url=delta.org]here[/url]"
    )
    assert words(body) == "link"
    assert words(body, keep_code=True) == "alpha beta link"
    assert words(body, keep_urls=True) == "http gamma org link delta org"


def test_a_title_is_plain_text():
    titles = pa.array([r"> Centre <div> in [b]C#[/b] by $\alpha x$", None])
    assert tokenize_titles(titles, TextRules()).to_pylist() == ["centre div c#", ""]


def test_unicode_gives_the_words_and_lemmas_of_stored_runs():
    body = r"> C++ node.js a<b lost>c $\frac{x}$ [code]hy&shy;phen[/code] &amp;amp; 温室幼苗 x.org"
    assert words(body, tokens="unicode") == "node js frac code hy phen code amp 温室幼苗 org"
    spellings = {"os": 1, "windows": 1, "window": 2, "cookies": 1, "cooky": 2}
    assert lemmatized(spellings, TextRules("unicode")).words == ["cooky", "window"]


@pytest.mark.parametrize("language", ["english", "french"])
def test_names_keep_their_endings(language):
    names = "os ios io windows window css cs pandas panda rails rail https http js vue.js vue.j"
    kept = lemmatized(dict.fromkeys(names.split(), 1), TextRules(language=language))
    assert kept.words == sorted(names.split())


def test_only_plurals_join_their_singulars():
    apart = "physics physic discuss discus serves serf us uses cans"
    plurals = {
        "use": "uses",
        "ad": "ads",
        "cookie": "cookies",
        "class": "classes",
        "leaf": "leaves",
    }
    counts = dict.fromkeys(plurals, 1) | dict.fromkeys([*apart.split(), *plurals.values()], 2)
    assert set(lemmatized(counts, TextRules()).words) == {*apart.split(), *plurals.values()}


@pytest.mark.parametrize(
    "piece",
    ["<!-- <b>", "$a ", r"\[ $x$ ", "[code][/b]", "> ", "*", "a.", "a-", "<a b='", "-- \n", "猫"],
)
def test_time_grows_with_a_posts_length_and_not_its_square(piece):
    tokenize(pa.array([piece]), TextRules())
    start = time.process_time()
    tokenize(pa.array([piece * (100_000 // len(piece))]), TextRules())
    assert time.process_time() - start < 3


def test_no_dictionary_is_loaded_for_spaced_scripts():
    script = (
        "import sys, pyarrow as pa; from ptem_spark.corpus.text import *\n"
        "tokenize(pa.array(['café пиво']), TextRules())\n"
        "print({'icu4py', 'rjieba', 'stopwordsiso', 'nltk'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("language", ["russian", "german", "turkish", "arabic", "spanish"])
def test_another_languages_stop_words_name_the_flag(language):
    posts = pa.array([f"{word} hops malt yeast" for word in sorted(stop_words(language))])
    (found,) = language_warnings(tokenize(posts, TextRules()), "english")
    assert f"--language {language}" in found["text"]
    assert not language_warnings(tokenize(posts, TextRules(language=language)), language)


THEMES = {
    *("compost", "spade", "weed", "seedling", "tomato", "trellis", "soil", "prune", "mulch"),
    *("greenhouse", "tyre", "wheel", "brake", "saddle", "spoke", "handlebar", "gear", "pedal"),
    *("chain", "cable", "flour", "loaf", "oven", "knead", "butter", "dough", "crust", "tray"),
    *("starter", "yeast"),
}


def answers_of(case):
    if not (path := DATA.parent / "cases" / case / "posts.csv").exists():
        pytest.skip(f"{path} is absent")
    with path.open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["post_type_id"] == "2"]
    texts = tokenize(pa.array([row["body"] for row in rows]), TextRules())
    boilerplate = find_boilerplate(texts, pa.array([row["parent_id"] for row in rows]))
    return boilerplate.removed_from(texts)


def vocabulary_of(case):
    return Counter(" ".join(answers_of(case).to_pylist()).split())


@pytest.mark.parametrize(
    "case, others",
    [
        ("latex", set()),
        ("discourse-markup", set()),
        ("bbcode", set()),
        ("plain-text-angles", {"width", "height", "unless", "limit"}),
    ],
)
def test_a_case_has_its_themes_words(case, others):
    assert set(vocabulary_of(case)) == THEMES | others


def test_the_cases_of_names_and_languages():
    assert {"c++", "c#", "r", "f#"} <= set(vocabulary_of("cpp-csharp"))
    chinese = vocabulary_of("chinese")
    themes = dict(chinese.most_common(30))
    assert (set(map(len, themes)), sum(themes.values()) > 0.95 * chinese.total()) == ({2}, True)
    (found,) = language_warnings(answers_of("russian-no-language"), "english")
    assert "--language russian" in found["text"]
