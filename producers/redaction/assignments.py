"""Finds the value that follows a field's name in text that is not JSON: settings, headers, commands, code and prose.

Whether to keep a value is decided from its first few characters. One that is scanned to its end is always
consumed, so the time is linear.
"""

import re
from collections.abc import Iterable, Iterator

from aer.producers.redaction.extents import GLANCE, QUOTE, Extent, quoted_span, unquoted_end
from aer.producers.redaction.fields import Field, Mention
from aer.producers.redaction.markers import FIELD, MARKER, Found
from aer.producers.redaction.names import STEM, Kind
from aer.producers.redaction.values import is_mixed, is_random

_Q = r"""\\{0,15}["'`]"""
_SPACE = r"(?:\s|\\n){0,80}"
_NAME_ENDS = rf"(?:</\w{{1,20}}>|[:,]|(?: \w{{1,20}}={_Q}[\w.]{{0,40}}{_Q}){{0,3}}>?)"
# What may stand between a name and its value. The first that fits is taken.
_LINKS = {
    "valued": rf"{_NAME_ENDS}{_SPACE}(?:{_Q}|<)?\w{{0,20}}?[vV]alue(?:{_Q})?(?:>|[ ]?[:=][ ]{{0,40}})",
    "listed": rf"</key>{_SPACE}<string>",  # in a property list
    "posted": r"\r?\n\r?\n",  # in a multipart form
    "defaulted": r" \{[^{}]{0,200}?\bdefault {0,20}= ",  # a variable of Terraform
    "typed": rf"(?:: ?[\w&'\[ ]{{0,12}}(?:[sS]tr|bytes)[\w\[\]|? ]{{0,20}}?|\[\d{{0,4}}\]| string) ?= ?(?=b?{_Q})",
    "below": r":[ ]{0,9}\r?\n[ \t]{1,40}(?:- )?(?![^\n]{0,120}:\s)",
    "assigned": r"[ \t]{0,40}(?:=>|[:?]=|=(?!=)|:(?!:|//)(?:\*\*(?= ))?|<- |%3[dD]|\uff1a)[ \t]{0,40}",
    "tagged": r"(?: [^<>\n]{1,80})?>(?:<!\[CDATA\[)?",
    "paired": rf",{_SPACE}(?=b?{_Q})",
    "given": rf"(?:\(| ?[=!]==? ?)(?={_Q})|[ ]{{1,40}}\|[ ]{{1,40}}",
    "spoken": r"[ \t]{1,40}(?:(?:is|was|to|now|set to|is now|changed to):? )?(?!-)",
}
_LINK = re.compile(
    rf"(?P<quote>{_Q})?(?:\]|\*\*)?(?:{'|'.join(f'(?P<{name}>{link})' for name, link in _LINKS.items())})"
)

_LINE_START = re.compile(r"(?:\A|\n|\\n)[ \t>*<-]*(?:export )?[\w.-]*\Z")
_SETTERS = ("ENV ", "setx ", "setenv ", "configure set ", "config set ")
_FLAG = re.compile(r"-(?<![\w-]-)[\w-]*\Z")
_NETRC = re.compile(r"login \S+\s+\Z")
_UNLIKE_A_WORD = re.compile(r"""\S{0,40}?(?:[\d"'`!#$%^&*+@=]|[a-z][A-Z]|[A-Za-z/_-]{18})""")
_TAG = re.compile(r"""<[\w:.-]*\Z|<\w+ (?:name|key)=["']\Z""")
_PAIR_IN_A_LIST = re.compile(r"""[\[\]),]\s*[\[(]b?\\*["'][\w.-]*\Z""")
_DECLARED = re.compile(r"\b(?:const|let|var|val|String|string|final) \Z|\$\Z")
_NOTHING = re.compile(r"""(?:null|None|nil|undefined|\{\}|\[\])(?![^\s,;)\]}"'\\])|[\s,;&)\]}]|\\[nr]|\Z""")
_CODE = re.compile(
    r"""(?:str|string|String|bytes|int|bool|boolean|any|Any|SecretStr|await|new|lambda|function|typeof|not)
        (?=[\s,;&)\]}"'`\\]|\.(?!\S)|\Z)
    |\$[({]|\{\{|!(?:Ref|Sub|GetAtt|vault|secret|env)\b|<[A-Za-z][A-Za-z_ -]*>|<<|[(\[{](?:\)|\s*\n|\s*\Z)|\([a-z_]+[. ]
    |(?:self|this|os|args|config|settings|request|req|process|env|var|local|data|secrets)\.[A-Za-z_]
    |[(&*]?(?:[a-z_][a-z_\d]*\.)*(?:[A-Za-z_][A-Za-z_.:]*|[a-z]+\d{1,3}[a-z_]*)
        (?:\((?:[)\n{\[]|[bf]?["']|[\w.*]+[),=(\[ ])|\[(?:["'\n]|[\w.:-]*[\],\[ ]))
    |[A-Za-z_][\w.]*[ ][|=][ ]""",
    re.VERBOSE,
)
_VARIABLE = re.compile(
    r"[$&*]?[A-Za-z_](?:[A-Za-z_.]|->|(?<=OAuth)\d)*+(?P<after>[,;)}]| (?:or|if|and|\|\||\?\?) |(?=\s|\Z))"
)
_STATEMENT = re.compile(r"(?:\n {4,}|\w, )\Z")
_CLASS = re.compile(r"(?:[A-Z]+[a-z]+\d?){2,}")
_SENTENCE = re.compile(
    r"""(?:a|an|the|it|its|is|are|was|i|you|your|we|they|this|that|these|there|must|should|can|cannot|will|do|don't|
    not|never|always|please|use|enter|choose|click|go|open|see|at|to|if|in|for|when|what|how|and|or)[ ]""",
    re.VERBOSE | re.IGNORECASE,
)
_REMARK = re.compile(r" [#(]| //| - ")
_CLAUSE = re.compile(r"(?:[A-Za-z][a-z]*|[A-Z]+|OpenAI)(?: [A-Za-z]+){0,5}? (?:the|for|to|of|used|that|with) [A-Za-z]")
_NO_ARGUMENT = re.compile(
    r"[\[(<]|(?:options?|flags?|arguments?|parameters?|[A-Z_]*(?:PASSWORD|KEY|TOKEN|SECRET|TEXT))(?![^\s.,])"
)
_ADDRESS = re.compile(r"https?://|www\.|\[[^\]]*\]\(http")
_WORDS = re.compile(r"(?!(?i:bearer|basic|digest|token|bot|negotiate|ntlm|apikey|oauth|ssws) )[A-Za-z][a-z']*[,.]? ")
# A test runner's line, and one of nsswitch.conf.
_REPORT = re.compile(r"PASS (?:\S*(?i:test|spec)[\w/.]|[a-z\d_.-]+/)|passwd (?:files|compat)\b")
_AFTER_A_STRING = (" +", " %", ";\n", ':".join', '".join')
_COLUMN = re.compile(r"[a-z_]*(?:name|email|id|role|user|type|text|login|token|password|secret|key)")


def find_assigned(text: str, names: Iterable[Mention]) -> Iterator[Found]:
    found = (0, 0, FIELD)
    for name in names:
        link = None if found[0] <= name.start < found[1] else _LINK.match(text, name.end)
        if link and (value := _Assignment(text, name, link).secret()):
            yield (found := value)


class _Assignment:
    """A name, what links it to a value, and the text around them."""

    def __init__(self, text: str, name: Mention, link: re.Match[str]) -> None:
        self._text, self._field, self._start = text, name.field, link.end()
        self._form = str(link.lastgroup)
        self._sign, self._name_quote = link[self._form], link["quote"] or ""
        self._before = text[max(0, name.start - 60) : name.start]

    def secret(self) -> Found | None:
        if not self._is_linked():
            return None
        if quote := QUOTE.match(self._text, self._start):
            return self._quoted(quote)
        return self._unquoted()

    def _is_linked(self) -> bool:
        own = self._field.kind is Kind.OWN
        match self._form:
            case "tagged":
                return _TAG.search(self._before) is not None
            case "posted":
                return self._before.endswith(('form-data; name="', 'form-data;name="'))
            case "paired":
                return bool(self._name_quote)
            case "assigned":  # not /etc/passwd: or a part of an ARN
                return own or not (self._sign[0] == ":" and self._before.endswith(("/", ":")))
            case "below" | "given" | "spoken":
                return bool(not own and _UNLIKE_A_WORD.match(self._text, self._start)) or self._is_argument()
        return True

    def _is_argument(self) -> bool:
        name = self._field.name
        return self._form == "spoken" and (name[0] == "-" or _follows_command(self._before))

    def _hides(self, value: str, *, quoted: bool) -> bool:
        """Whether the value is a secret.

        Where the link may be chance, as a space or a comma may, the value must look like a secret too.
        """
        field = self._field
        if not field.hides(value):
            return False
        if self._form not in ("paired", "below", "given", "spoken") or self._is_argument():
            return True
        if self._form == "paired":
            in_list = field.name[0] == "-" or _PAIR_IN_A_LIST.search(self._before) is not None
            return hides_in_pair(field, value, surely=in_list)
        if quoted and field.kind is Kind.PASSWORD and (field.name == "PASSWORD" or self._sign.strip()[:1].isalpha()):
            return True  # as in SQL, or "the password is 'swordfish'"
        return is_mixed(value) if field.kind is Kind.PASSWORD else " " not in value and is_random(value)

    def _quoted(self, quote: re.Match[str]) -> Found | None:
        glance = self._text[quote.end() : quote.end() + GLANCE]
        # The quote may end a prompt, as in input("Password: ").
        if not self._name_quote and (glance[:1] in ("", ")", ",", "\n") or glance.startswith(_AFTER_A_STRING)):
            return None
        if not self._hides(glance.partition(quote["escapes"] + quote["mark"])[0], quoted=True):
            return None
        return *quoted_span(self._text, quote), FIELD

    def _unquoted(self) -> Found | None:
        glance = self._text[self._start : self._start + GLANCE]
        if _NOTHING.match(glance) or MARKER.match(glance):
            return None
        extent = self._extent(glance)
        if self._field.kind is not Kind.OWN:
            value = _REMARK.split(glance[: unquoted_end(glance, 0, extent)])[0]
            if not self._hides(value, quoted=False) or self._is_code(glance) or self._is_prose(glance):
                return None
        # After a quoted name, quotes keep a piece of JSON valid.
        around = self._name_quote if self._form == "assigned" and self._sign.strip() == ":" else ""
        return self._start, unquoted_end(self._text, self._start, extent), f"{around}{FIELD}{around}"

    def _is_code(self, value: str) -> bool:
        """Whether a value is an expression, or a variable that only names a secret."""
        if _CODE.match(value):
            return True
        if self._form == "posted" or not (variable := _VARIABLE.match(value)) or is_random(variable[0]):
            return False
        name, after, spaced = self._field.name, variable["after"], self._sign != "="
        if self._name_quote or name.startswith(("self.", "this.")) or _DECLARED.search(self._before):
            return spaced or value[0] == "$"
        if spaced and name.lower().endswith(variable[0].lower()):
            return True
        if self._sign == " = " and _STATEMENT.search(self._before):
            return True
        names_secret = STEM.search(variable[0]) is not None
        if spaced and names_secret and self._field.kind is not Kind.PASSWORD and _CLASS.match(value):
            return True
        in_expression = after not in ("", ";") or (spaced and after == ";")
        return in_expression and (names_secret or "." in variable[0] or value[0] == "$")

    def _is_prose(self, value: str) -> bool:
        if ":" in self._sign:
            if _REPORT.match(f"{self._field.name} {value}"):
                return True
            common = self._field.kind is not Kind.PASSWORD and _WORDS.match(value)
            described = self._before.endswith(":param ") or ("phrase" not in self._field.name and _CLAUSE.match(value))
            return bool(_SENTENCE.match(value) or _ADDRESS.match(value) or common or described)
        linked = "://" in value.partition(" ")[0]
        return self._form == "spoken" and bool(linked or _SENTENCE.match(value) or _NO_ARGUMENT.match(value))

    def _extent(self, value: str) -> Extent:
        field, sign = self._field, self._sign
        if sign.endswith((">", "[CDATA[")) and "=>" not in sign:
            return "tag"
        if self._form in ("below", "given", "spoken"):
            return "word" if self._is_argument() else "prose"
        if value[0] in "[{" and (self._name_quote or sign != "=" or ";" in self._before):
            return "brackets"
        if self._form in ("valued", "posted"):
            return "line" if "\n" in sign else "word"
        if self._name_quote:
            return "item"
        line = None if sign == "=" else _LINE_START.search(self._before)
        if not field.is_telling:
            return "block" if value[0] in "|>" else "word"
        if line and not line[0].startswith("\\"):
            return "line"
        if field.kind is Kind.HEADER and "credential" not in field.name.lower():
            return "header"
        return "phrase" if line or (field.kind is Kind.OWN and sign != "=") else "word"


def _follows_command(before: str) -> bool:
    return before.endswith(_SETTERS) or bool(_FLAG.search(before) or _NETRC.search(before))


def hides_in_pair(field: Field, value: object, *, surely: bool) -> bool:
    """Whether the item after a name in a list is a secret. Unless `surely` its value, it may be another name."""
    if not isinstance(value, str) or not field.hides(value):
        return False
    if field.kind is Kind.HEADER and (" " in value or "=" in value):
        return True
    if surely:
        return field.name[0] == "-" or not _COLUMN.fullmatch(value)
    return is_random(value) or (field.kind in (Kind.OWN, Kind.PASSWORD) and is_mixed(value) and "_" not in value)
