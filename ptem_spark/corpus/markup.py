"""From a post as it is stored to its author's own text, an Arrow batch at a time.

BBCode and Markdown become HTML, so that one parser removes code, quotations and previews, however
they are nested. A parser sees only the posts that a pattern shows to need it. Patterns that are
strings are Arrow's, which never backtrack. Entities are left as they are.
"""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
import pyromark
import regex
from selectolax.lexbor import LexborHTMLParser

HIDDEN = r"<!--.*?-->", r"<script\b.*?</script>", r"<style\b.*?</style>"
CODE = r"<code\b[^>]*>[^<]*\n[^<]*</code>", r"```.*?```"
ANY_TAG = r"""</?[a-z](?:[^<>"']|"[^"<]*"|'[^'<]*')*>|</?[a-z][^<>]*>"""

BLOCKS = (
    "article|aside|blockquote|body|br|center|d[dlt]|details|div|figcaption|figure|footer|h[1-6r]|"
    "head|header|html|li|[ou]l|p|pre|section|summary|t[dhr]|table|tbody|tfoot|thead"
)
# phpBB wraps a post in <r> or <t>, and its BBCode in <s> and <e>.
ELEMENTS = (
    f"{BLOCKS}|[abeiqrstu]|abbr|audio|big|button|caption|cite|code|col|colgroup|del|dfn|em|font|"
    "iframe|img|input|ins|kbd|label|list|mark|math|nobr|picture|quote|r[pt]|ruby|samp|script|small|"
    "span|strike|strong|style|su[bp]|svg|tt|var|video"
)
NAME, ATTRIBUTES = r"[a-z][\w:-]*", r"""(?:(?:[^<>"']|"[^"<]*"|'[^'<]*')*|[^<>]*)"""
FLAGS = r"(?:\s+(?:allowfullscreen|alt|checked|controls|disabled|hidden|nowrap|open|reversed))*"
AFTER_ANGLE = (
    rf"(?:/{NAME}\s*|(?:{ELEMENTS}){FLAGS}(?:\s*|\s+{NAME}\s*={ATTRIBUTES})|{NAME}\s*/|[a-z]:\w+"
    rf"""|{NAME}(?:\s+{NAME})+=["']{ATTRIBUTES}|(?:!doctype|\?xml)[^<>]*)>"""
)
"""Makes a tag of a `<`. In "if a<b and c>d" nothing does, since `and` is no attribute."""
IS_HTML = rf"(?is)^\s*<(?:{BLOCKS})\b.*>\s*$"

QUOTATIONS = "blockquote:not(.spoiler), aside.quote, .gmail_quote"
NOT_PROSE = (
    "aside.quote > .title, .onebox, .inline-onebox, .lightbox-wrapper, figcaption, .wp-caption-text, "
    ".mention, .attachment, .signature, .gmail_signature, .moz-signature, .moz-cite-prefix, "
    ".math, .math-container, .katex, math, svg, head"
)
NEEDS_PRUNING = (
    r"(?i)</(?:pre|blockquote|aside|figcaption|math|svg|head)>|\bclass=[^<>]*"
    r"(?:box|quote|caption|mention|attachment|signature|cite|math|katex)"
)

BBCODE = regex.compile(r"\[(/?)([a-z]\w{0,19}+|\*)(?:[=: ][^\[\]\n]*+)?\]", regex.I)
CODE_TAGS = "code|php|html|sql|highlight|syntax|pre"
BBCODE_CODE = regex.compile(rf"(?is)\[({CODE_TAGS})\b(?:(?!\[/?(?:{CODE_TAGS})\b).)*+\[/\1")
BBCODE_ELEMENTS = {
    **dict.fromkeys(CODE_TAGS.split("|"), "pre"),
    **dict.fromkeys(("tex", "itex", "latex", "math", "imath"), "figcaption"),
    **dict.fromkeys(("img", "attach", "attachment", "media", "video", "youtube"), "figcaption"),
    "quote": "blockquote",
}
"""What is never prose goes the way of a caption."""

NEEDS_MARKDOWN = r"(?m)^(?: {0,3}(?:>|&(?:amp;)?gt;|~~~|\[[^\]\n]+\]:)| {4}| *\t)|`|\]\("
PROSE = r"[^\n={}_;\\|<>#]"
NO_CODE = (
    r"(?:[-*+]|\d+[.)]) ",
    rf"(?:[^\s=]+ ){{2}}{PROSE}*\pL[.?!:] *\r?$",
    rf"(?:\p{{Lu}}[\p{{Ll}}']*(?: [\pL',]+){{3}}|(?:[\p{{Ll}},']+ ){{7}}){PROSE}*$",
)
BEFORE_MARKDOWN = (
    # Reddit escapes the mark of a quotation, and ">!" hides the author's own words.
    (r"(?m)^ {0,3}(?:>|&(?:amp;)?gt;)!", ""),
    # In a mail, a reply may follow the quoted line with no blank line between them.
    (r"(?m)^ {0,3}(?:(?:>|&(?:amp;)?gt;) ?)+(.*)", "> \\1\n"),
    # People indent lists and sentences too.
    (rf"(?m)(\A|\n\s*\n)[ \t]+({'|'.join(NO_CODE)})", r"\1\2"),
    # TeX's backslashes and the lines that start a footer are still to be found afterwards.
    (r"\\", r"\\\\"),
    (r"(?m)^-- \r?$", "--&#32;"),
    (r"(?m)^(--|__)", r"\\\1"),
)


def _formula(opening: str, closing: str) -> str:
    """Between two prices there are words and none of TeX's signs."""
    inside = rf"(?:(?!{opening}|{closing}|\n[ \r]*\n).)"
    is_tex = rf"(?:(?={inside}*?(?:\\[a-z]|[\^_{{=]))|(?!{inside}*?\p{{L}}{{4}}))"
    return f"{opening}{is_tex}{inside}++{closing}"


TEX = regex.compile(
    "|".join(
        (
            _formula(r"\$\$", r"\$\$"),
            r"(?<![a-z\d])(?!\$\d[^$]*\s\$)" + _formula(r"\$", r"\$") + r"(?:th|s)?(?![a-z\d])",
            _formula(r"\\\(", r"\\\)"),
            _formula(r"\\\[", r"\\\]"),
            r"\\begin\{([a-z*]++)\}(?:(?!\\begin\{\1\}).){0,5000}?\\end\{\1\}",
            # A backslash after a letter or a colon is part of a path.
            r"(?<![\w:])(?:\\[a-z]++(?:\{[^{}\s]*+\})*+)++",
        )
    ),
    regex.I | regex.S,
)
HAS_TEX = r"\$[^$]*\$|\\[a-zA-Z(\[]"

FOOTERS = (
    r"-- \r?\n(?:.*\n){0,12}.*\s*\z",
    # Without its space, the mark may only be a rule between two parts of an answer.
    r"--\r?\n\s*(?:.{0,60}\n){0,3}.{0,60}\s*\z",
    r" *(?:-{2,} ?(?:original|forwarded) message|from: .*\n\s*(?:sent|date): )(?s:.*)",
    r" *(?:_{10,}\s+.*mailing list|you received this message because)(?s:.*)",
    r" *(?:to unsubscribe(?: from this|[,:]| send| e-?mail)|get outlook for ).*",
    r" *sent (?:from|via|using) (?:my|mail|yahoo|outlook|samsung|tapatalk)\b.{0,50}$",
    r" *on .*\d.*(?:\n.*)?\bwrote:\s*$",
    r" *(?:\S+ +){1,4}wrote: *\r?$",
    r".*\d.*(?:(?:a écrit|escribió|escreveu|ha scritto|писал\(а\)|写道) ?|schrieb .*)[:：] *\r?$",
)
HAS_FOOTER = (
    r"(?im)^ *(?:--|__|from: |you received|to unsub|get outlook|sent )|wrote:|"
    r"écrit|escribió|escreveu|scritto|писал\(|写道|schrieb"
)


def _replaced(texts: pa.Array, *rules: tuple[str, str]) -> pa.Array:
    for pattern, replacement in rules:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def where(texts: pa.Array, pattern: str, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Changes only the texts that have the pattern, which is far quicker to find than to replace."""
    chosen = pc.match_substring_regex(texts, pattern)
    if not chosen.true_count:
        return texts
    return pc.replace_with_mask(texts, chosen, change(texts.filter(chosen)))


def each(change: Callable[[str], str]) -> Callable[[pa.Array], pa.Array]:
    return lambda texts: pa.array(map(change, texts.to_pylist()), texts.type)


def _from_bbcode(text: str, keep_urls: bool) -> str:
    """Forums define tags of their own, so a tag is any name that the post also closes."""
    closed = {name.lower() for slash, name in BBCODE.findall(text) if slash} | {"*", "hr"}

    def element(tag: regex.Match[str]) -> str:
        slash, name = tag[1], tag[2].lower()
        if name not in closed:
            return str(tag[0])
        if name in BBCODE_ELEMENTS and not (keep_urls and name == "img"):
            # On a line of its own, Markdown leaves it as it is.
            return f"\n<{slash}{BBCODE_ELEMENTS[name]}>\n\n"
        return f" {tag[0].partition('=')[2]} " if keep_urls and name == "url" else " "

    escaped = BBCODE_CODE.sub(lambda code: code[0].replace("<", "&lt;"), text)
    return str(BBCODE.sub(element, escaped))


def _from_markdown(texts: pa.Array, keep_urls: bool) -> pa.Array:
    is_markdown = pc.invert(pc.match_substring_regex(texts, IS_HTML))
    pages = each(pyromark.html)(_replaced(texts.filter(is_markdown), *BEFORE_MARKDOWN))
    if keep_urls:
        pages = _replaced(pages, (r'<(?:a href|img src)="([^"]*)"[^<>]*>', r" \1 "))
    return pc.replace_with_mask(texts, is_markdown, pages)


def _pruned(texts: pa.Array, unwanted: str) -> pa.Array:
    def prune(text: str) -> str:
        page = LexborHTMLParser(text)
        for node in reversed(page.css(unwanted)):
            node.replace_with("\n")
        return page.html or ""

    # The parser would take any "<b" for a tag.
    escaped = _replaced(texts, (f"(?i)<({AFTER_ANGLE})", "\x01\\1"), ("<", "&lt;"), ("\x01", "<"))
    return each(prune)(escaped)


def _without(texts: pa.Array, patterns: tuple[str, ...], flags: str) -> pa.Array:
    """One at a time: as alternatives, each start that has no end would cost a scan of the rest."""
    return _replaced(texts, *((f"(?{flags}){pattern}", " ") for pattern in patterns))


def without_tex(texts: pa.Array) -> pa.Array:
    return where(texts, HAS_TEX, each(partial(TEX.sub, " ")))


def without_tags(texts: pa.Array, keep_code: bool) -> pa.Array:
    """All that `--tokens unicode` and `paper` remove. Stored runs rely on it staying as it is."""
    code = () if keep_code else (r"<pre\b.*?</pre>", *CODE)
    return _without(texts, ("|".join((*HIDDEN, *code, ANY_TAG)),), "is")


def own_text(texts: pa.Array, keep_code: bool, keep_urls: bool, keep_quotes: bool) -> pa.Array:
    """With a line break wherever the post shows one."""
    texts = where(texts, r"\[/[a-zA-Z][\w:]*\]", each(partial(_from_bbcode, keep_urls=keep_urls)))
    texts = where(texts, NEEDS_MARKDOWN, partial(_from_markdown, keep_urls=keep_urls))
    hidden = partial(_without, patterns=HIDDEN if keep_code else HIDDEN + CODE, flags="is")
    texts = where(texts, "(?i)<(?:!--|script|style|code)|```", hidden)
    unwanted = [NOT_PROSE, *["pre"] * (not keep_code), *[QUOTATIONS] * (not keep_quotes)]
    texts = where(texts, NEEDS_PRUNING, partial(_pruned, unwanted=", ".join(unwanted)))
    tags = (
        ("(?i)<wbr ?/?>", ""),
        (rf"(?i)</?(?:{BLOCKS})(?: ?/| {NAME}=[^<>]*)?>\r?\n?", "\n"),
        (f"(?i)<{AFTER_ANGLE}", " "),
    )
    texts = without_tex(where(texts, "<", lambda pages: _replaced(pages, *tags)))
    footers = tuple(f"^{footer}" for footer in FOOTERS)
    return where(texts, HAS_FOOTER, partial(_without, patterns=footers, flags="im"))
