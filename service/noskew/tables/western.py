"""Whether words that were read as Windows-1252 look right, or garbled.

Most files that are not UTF-8 are Western, and have too few accents or signs for chardet alone.
"""

import re

_LETTER = r"[^\W\d_]"
# Signs where Western text has them. Elsewhere in a word, the same bytes are other pages' letters.
_SIGNS = re.compile(
    rf"[’´–—·\xad]|(?<![a-zA-Z])\xa0|\xa0(?![a-z])"
    rf"|[€°©®™±×•…‘“”«»](?!{_LETTER})|(?<!{_LETTER})[€°©±×•…‘“„«§]"
    rf"|(?<![a-z])[£¥¢½¼¾‰](?!{_LETTER}{{2}})|(?<=[\da-zA-Z])²|(?<=[\dmt])³(?![a-z])"
    rf"|(?<!{_LETTER})µ(?=[a-zA-Z]{{1,3}}\b)"
    rf"|(?<=[\dnN.])[ºª]|[º°](?=[CF]\b)|(?<!\w)[¿¡](?=[A-Z])"
)
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_COMMON_LETTERS = set("àáâãäåæçèéêëìíîïñòóôõöøùúûüßœ")
_RARE_LETTERS = set("ÿšž")  # Icelandic letters are left out, since Turkish text turns into them
# Long runs of accents, and capitals inside a word, as in "LabbŽ". A Polish ń turns into ñ.
_GARBLED = re.compile(
    r"[^\0-\x7f]{4}|(?<![a-zA-Z])[^\0-\x7f]{2,}(?![a-zA-Z])|[a-z]{2}[À-ÞŠŽŒŸ]"
    r"|[A-Z][ŠŽŒ][a-z]|ñ(?![aeiouáéíóú])"
)
# Spellings that no other code page's text turns into: città, Coruña, São, Noël.
_TYPICAL = re.compile(r"[a-z]{2}à\b|[aeiouú]ñ[aeiouáéíó]|ão|ções|[aeio]ë")


def is_plausible(words: str, score: float, best_score: float) -> bool:
    """The scores are chardet's, for this reading and for the one that it prefers."""
    rest = _SIGNS.sub(" ", words)
    if rest.isascii() and not _GARBLED.search(words):  # chardet takes £12 and m² for Polish
        return True
    letters = set(_NOT_ASCII.findall(rest.lower()))
    odd_words = sum(map(_is_odd, rest.split()))
    if odd_words > len(rest.split()) // 50:
        return False
    if not letters <= _COMMON_LETTERS:
        return score >= best_score
    return bool(_TYPICAL.search(rest)) or score >= 0.7 * best_score


def _is_odd(word: str) -> bool:
    letters = set(_NOT_ASCII.findall(word.lower()))
    return not letters <= _COMMON_LETTERS | _RARE_LETTERS or bool(_GARBLED.search(word))
