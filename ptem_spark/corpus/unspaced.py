"""Splits scripts that are written without spaces into words. Its libraries load on first use."""

from functools import cache

import regex

KANA = r"\p{Hiragana}\p{Katakana}ー"
SCRIPTS = rf"\p{{Han}}{KANA}\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}"
RUN = regex.compile(f"[{SCRIPTS}]+")
HAN, HAS_KANA = regex.compile(r"\p{Han}+"), regex.compile(f"[{KANA}]")
ENDING = regex.compile(r"\p{Hiragana}{1,2}")
"""ICU cuts Japanese inflections into pieces such as these."""
MORE_STOP_WORDS = """
    你好 您好 大家好 谢谢 谢谢您 感谢 多谢 请问 祝好 加油 供参考 试试 试试看 其实 没有 没 不会 不能 不要 不用
    应该 可能 需要 已经 现在 知道 觉得 一下 一点 一直 这种 那种 这是 比较 非常 真的 就行 之后 之前 里 想 太
    謝謝 感謝 請問 這 這個 這些 這樣 這是 那個 那麼 一個 我們 你們 他們 什麼 怎麼 為什麼 因為 沒有 沒 應該
    已經 還是 還有 然後 不過 雖然 對 個 會 來 說 為 與 嗎 還 從 讓 給 於 時 後 過 裡 其實 現在 覺得 時候
    ください ありがとう ございます こんにちは よろしく お願い ました ません でしょう ですが している
    しています なので だから ような ように ってい 思い 思う 場合 方 事
    ครับ ค่ะ คะ นะ จ้า ผม ฉัน คุณ สวัสดี ขอบคุณ ทำ ไหม มั้ย หน่อย แค่ มัน นี่ นั่น ใช้ ได้ ยังไง อย่างไร
"""
"""Greetings, traditional characters and everyday speech, which the published lists lack."""


def _with_whole_vowels(text: str) -> str:
    """NFKC splits a Thai and a Lao vowel in two, and the dictionaries have them whole."""
    return text.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")


@cache
def _stop_words() -> frozenset[str]:
    from stopwordsiso import stopwords

    listed = " ".join((*stopwords(["zh", "ja", "th"]), MORE_STOP_WORDS))
    return frozenset(_with_whole_vowels(listed).split())


def _words(run: str, is_japanese: bool) -> list[str]:
    if HAN.fullmatch(run) and not is_japanese:
        # ICU's dictionary lacks everyday Chinese words, such as those for server and brake.
        from rjieba import cut

        return cut(run)
    from icu4py.breakers import WordBreaker

    return list(WordBreaker(_with_whole_vowels(run), ""))


def with_spaces(text: str) -> str:
    """With spaces around each word of these scripts, and without their function words."""
    if not RUN.search(text):
        return text
    is_japanese, stopped = bool(HAS_KANA.search(text)), _stop_words()

    def spaced(run: regex.Match[str]) -> str:
        words = _words(run[0], is_japanese)
        return f" {' '.join(w for w in words if w not in stopped and not ENDING.fullmatch(w))} "

    return str(RUN.sub(spaced, text))
