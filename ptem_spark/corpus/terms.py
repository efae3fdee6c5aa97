"""What `--tokens terms` takes for a word: also names such as C++, R, .NET and node.js."""

import html

import pyarrow as pa
import regex

from ptem_spark.corpus.markup import each, where

LETTERS = r"[\p{L}\p{M}\p{N}]"
PLAIN_WORD = rf"{LETTERS}++(?:-{LETTERS}++)*+"
NET_NAMES = "(?:asp|vb|ado|ml|json)"
DOT_NET = rf"{NET_NAMES}\.net"
LONE_LETTER = (
    # Not in "a/c", "°C", "-r", "f(c)", "D.C.", "c'est", "c=3", "C:\" or "r/subreddit".
    r"""(?=[cr])(?<=^[(\["'“‘«*_`]*|[,;]|(?:[\w+#]{2}|\b[cr])/)[cr]"""
    r"""(?=[.,;:?!)\]"'”’»*_`]*$|[,;]|['’]s\b|(?<=c)/(?:[\w+#]{2}|r\b)|/c\b)"""
)
TERM = regex.compile(
    "|".join(
        (
            # Most words end here, which spares them the rest.
            r"[a-z]{2,}+(?![^,;:?!)*'’])|[a-z]{2,}+(?=\.$)",
            rf"{DOT_NET}(?![a-z])",
            r"(?<![\w.])\.net(?![a-z])",
            rf"(?!(?:main|index|app|script|min)\.){PLAIN_WORD}\.js(?![a-z])|socket\.io\b",
            r"[a-z]{1,2}&[a-z]\b",
            rf"(?![ijkn]\+){PLAIN_WORD}(?:\+\+(?:\d\d\b)?|(?<=\b[a-gjqx])#)(?![a-z+#])",
            rf"(?=.-?{LETTERS}){PLAIN_WORD}",
            LONE_LETTER,
            r"\p{Han}",
        )
    )
)
URL = regex.compile(
    r"\b(?:[a-z]{2,10}://|www\.|mailto:).*|(?<![\w.+-])[\w.+-]++(?:@[\w-]+\.|"
    rf"(?<=\w\.(?:[a-z]{{2,3}}|info|blog|tech|site|wiki))(?<!\.js|\b{DOT_NET})(?::\d+)?/).*"
)
SUFFIX = regex.compile(
    rf"(?<=\w)(?:\.(?:com|org|net(?<!\b{DOT_NET})|edu|gov|info|biz|io(?<!socket\.io)|co|uk|de|fr|ru|"
    r"ca|au|cn|jp|br|eu|ly|tv|html?|php|aspx?|jsp|css|xml|json|ya?ml|toml|ini|cfg|conf|txt|md|csv|"
    r"pdf|docx?|xlsx?|pptx?|png|jpe?g|gif|svg|mp[34]|zip|tar|gz|exe|dll|jar|sh|bat|py|rb|cs|cpp|"
    r"java|ts|sql|js(?<=\b(?:main|index|app|script|min)\.js)))+(?![\w-])"
)
"""Of a domain or a file's name. "Amazon.com" is about Amazon, and "com" is about nothing."""
INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
BY_CASE = regex.compile(rf"(?=\.NET\b)(?<=\w)(?<!(?i:\b{NET_NAMES}))|(?<=^\W*R)/(?=\w\w)")
"""Only capitals tell "Akka.NET" from a domain, and "R/Python" from a subreddit."""

NO_NAME = regex.compile(
    r"(?=[(cCrR])(?:(?<=^[ *]*)\(?[cC][.)]|(?<!\S)(?:\([cCrR]\)|c\))"
    r"|(?<=\b[A-Z]\. )[CR]\.|\b[CR]\.(?= [A-Z]\.)|(?<=\b[A-Z][a-z]+ )[CR]\.(?= ([A-Z][a-z]+)))",
    regex.M,
)
"""A list's marker, a copyright sign or an initial."""
MAY_BE_NO_NAME = r"\b[cCrR][.)]"


def without_stray_letters(texts: pa.Array, stop_words: frozenset[str]) -> pa.Array:
    """Tells "Arthur C. Clarke" from "Learn C. It is small", which one word alone cannot."""

    def kept(found: regex.Match[str]) -> str:
        return str(found[0]) if (found[1] or "").lower() in stop_words else " "

    return where(texts, MAY_BE_NO_NAME, each(lambda text: NO_NAME.sub(kept, text)))


def as_typed(chunk: str) -> str:
    """Some exports escape entities twice, or even three times."""
    text = html.unescape(html.unescape(html.unescape(chunk)))
    if not text.isascii():
        text = INVISIBLE.sub("", text).replace("♯", "#").replace("™", " ")
    return str(BY_CASE.sub(" ", text)) if ".NET" in text or "R/" in text else text
