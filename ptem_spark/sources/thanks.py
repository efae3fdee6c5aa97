"""Replies that only thank, agree or ask again. They say nothing of a topic or of their author's skill."""

LONGEST, MOST_OTHER_WORDS = 1200, 2
OPENINGS = (
    r"thanks?|thankyou|thx|ty|tysm|cheers|kudos|appreciated?|plusone|bump\w*|following|subscribed|"
    r"me too|same (here|issue|problem|question)|any (updates?|news|luck)|welcome|no problem|"
    r"(it|that|this) (worked|works|helped|helps|did it|did the trick|fixed it|solved it)|"
    r"glad|danke|dank|merci|gracias|grazie|obrigad[oa]|bedankt|спасибо|谢谢\p{L}*|ありがとう\p{L}*"
)
COURTESIES = """
a about absolutely advice again ah all also am amazing an and answer answered answering answers any
appreciate appreciated are as awesome back be been big brilliant bump but can charm cheers clear
cool could d did do does done everyone exactly excellent explanation fantastic fast feedback fine
fix fixed following for from getting give glad go good got great guys had happy has have having help
helped helpful helping helps here hey hi i idea in indeed info information is issue it just know
kudos let like ll looking lot lots love luck m makes many me mine much my needed news nice no now of
oh ok okay on out perfect perfectly plusone post problem question quick re really reply response s
same saved sense sharing so solution solved sorted subscribed such suggestion super sure t taking
thank thanks thankyou that the this thx time tip tips to too trick try ty tysm update updates useful
ve very was way we welcome well were what will with wonderful work worked working works would wow
yeah yes you your
""".split()  # noqa: SIM905
NOT_PROSE = (
    r"(?s)<aside.*?</aside>|<blockquote.*?</blockquote>|\[quote.*?\[/quote\]|(?m:^(>|&gt;)[^\n]*)|"
    r"<[^>]*>|@[\w.-]+|:\w+:|&#?\w+;"
)
NOT_THEIR_LINK = r"(?s)<aside.*?</aside>|<a class=.mention[^>]*>"
HAS_SUBSTANCE = r"<code|<pre|`|https?://(?!\S*emoji)"


def is_thanks(body: str) -> str:
    """SQL. It opens with a courtesy and says next to nothing else, or is courtesies throughout."""
    prose = f"lower(regexp_replace(replace({body}, '+1', ' plusone '), r'{NOT_PROSE}', ' '))"
    text = rf"trim(regexp_replace({prose}, r'[^\p{{L}}\p{{N}}]+', ' '))"
    others = f"size(array_except(split({text}, ' '), array{tuple(COURTESIES)}))"
    opens = rf"{text} rlike r'^(\S+ ){{0,2}}({OPENINGS})( |$)'"
    throughout = f"{others} = 0 and {text} rlike r'(^| )({OPENINGS})( |$)'"
    has_link = f"regexp_replace({body}, r'{NOT_THEIR_LINK}', '') rlike r'{HAS_SUBSTANCE}'"
    return (
        f"case when length({body}) <= {LONGEST} and {body} rlike r'(?i){OPENINGS}|[+]1' then "
        f"not {has_link} and (({opens} and {others} <= {MOST_OTHER_WORDS}) or ({throughout})) "
        "else false end"
    )
