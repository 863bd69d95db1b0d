"""Finding names and figures in text, whatever their case, spacing or thousands separators."""

import re
import unicodedata

_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_ZERO_DECIMALS = re.compile(r"(?<![\w.])(\d+)\.0+(?!\w|\.\d)")
# A dot or hyphen between two letters or digits is part of the word, so 10.0.0.1 is not found in 10.0.0.12.
# So is a figure's sign.
_WORD = re.compile(r"(?:(?<![^\s(=:$*\"'])-(?=\d))?\w+(?:[.@/:-]\w+)*")
_SIGN = re.compile(r"[-\u2212][$€£](?=\d)|\u2212")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, Japanese and Chinese
_LIST_NUMBER = re.compile(r"^\s*\d+[.)]\s", re.MULTILINE)
_CAPITALISED = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*\b")


def normal(text: str) -> str:
    """The words of the text, in lower case and one space apart."""
    plain = _ZERO_DECIMALS.sub(r"\1", _THOUSANDS.sub("", unicodedata.normalize("NFKC", text).casefold()))
    return " ".join(_WORD.findall(_UNSPACED.sub(r" \g<0> ", _SIGN.sub("-", plain))))


def mentions(normal_text: str, phrase: str) -> bool:
    """Whether a text has a phrase, as whole words.

    A name may be one part of an address or path, but a figure may not be part of a longer one.
    """
    wanted = normal(phrase)
    return bool(wanted and re.search(rf"(?<![\w-])(?<!\d\.){re.escape(wanted)}(?![\w-]|\.\d)", normal_text))


def entities_in(text: str) -> list[str]:
    """A text's entities: words with a digit, identifiers, addresses, abbreviations, and names within a sentence."""
    words = _WORD.findall(_THOUSANDS.sub("", _LIST_NUMBER.sub("", text)))
    marked = [word for word in words if re.search(r"[\d_@]|[a-z][A-Z]|^[A-Z]{3,}$|\w\w\.\w\w", word)]
    return list({normal(entity): entity for entity in (*marked, *_CAPITALISED.findall(text))}.values())
