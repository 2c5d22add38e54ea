"""Parses an expression in the old ClassAd syntax into a tree, and rewrites it in the syntax that the library reads.

This module owns the limits on an expression's length and depth. What the expression means is the library's business.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from negotiator.matching.language import dialect, library, usage
from negotiator.matching.language.scalars import STRING, match_literal, unquote

MAX_LENGTH = 100_000  # characters; a plain literal may be longer
MAX_NESTING = 100  # brackets, calls and conditionals inside one another
MAX_DEPTH = 390  # operators applied to one another's results; the library gives up at 400

CURRENT_TIME = "currenttime"
SCOPE_NAMES = ("my", "target")
# Names by which an expression gets hold of a whole ad, or of the library's own match ad.
AD_NAMES = frozenset(
    {*SCOPE_NAMES, "self", "other", "parent", "root", "toplevel", "ad", "left", "right", "lctx", "rctx"}
    | {"symmetricmatch", "leftmatchesright", "rightmatchesleft", "leftrankvalue", "rightrankvalue"}
)
LIST_WALKERS = frozenset({"evalineachcontext", "countmatches"})  # they evaluate an argument in each ad of a list
NOW = "\0"  # stands for time() in `Expression.source`; no expression can contain it
_NESTED_CURRENT_TIME = NOW * 2

_PRECEDENCE = {
    operator: level
    for level, operators in enumerate(
        ["||", "&&", "|", "^", "&", "== != =?= =!=", "< <= > >=", "<< >> >>>", "+ -", "* / %"], start=1
    )
    for operator in operators.split()
}
_OPERATOR_WORDS = {"is": "=?=", "isnt": "=!="}
_TOKEN = re.compile(
    rf"""(?P<space>\s+|/\*.*?\*/|//[^\n]*)
    |(?P<name>[A-Za-z_]\w*|'[^'\\\0]+')
    |(?P<number>(?:\d+\.\d+|\.\d+|\d+)(?:[eE][-+]?\d+)?)
    |(?P<string>{STRING})
    |(?P<sign>=\?=|=!=|>>>|\?\s*:|[=!<>]=|<<|>>|&&|\|\||[-+*/%<>!~&|^?:.,;=()\[\]{{}}])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


class ParseError(ValueError):
    """The text is not an expression, or is past a limit."""


class Form(Enum):
    LITERAL = auto()
    NAME = auto()  # label: the name as written
    SELECT = auto()  # children[0].label
    ROOT_NAME = auto()  # .label
    GROUP = auto()  # ( children[0] )
    OPERATOR = auto()  # label: the sign; a chain of && or of || is one node; "?" is the conditional
    CALL = auto()  # label: the function, in lower case
    SUBSCRIPT = auto()
    LIST = auto()
    RECORD = auto()  # children: FIELD nodes
    FIELD = auto()  # label = children[0]


class Node(NamedTuple):
    form: Form
    label: str
    children: tuple["Node", ...]
    text: str
    depth: int


@dataclass(frozen=True, slots=True)
class Expression:
    root: Node
    source: str  # in the library's syntax, with NOW for time()


def parse_error(text: str) -> str | None:
    """Why `text` is not a usable expression, or None if it is one."""
    parsed = None if match_literal(text) else parse(text)
    return str(parsed) if isinstance(parsed, ParseError) else None


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression | ParseError:
    try:
        if len(text) > MAX_LENGTH:
            raise ParseError(f"longer than {MAX_LENGTH:,} characters")
        expression = _Parser(text).parse()
    except ParseError as error:
        return error.with_traceback(None)
    return expression if library.accepts(_at_time(expression.source, 0)) else ParseError("not valid ClassAd syntax")


def library_source(text: str, now: int) -> str:
    """`text` in the library's syntax with the clock stopped at `now`; `error` if it does not parse."""
    if match_literal(text):
        return text if text[0] not in '"{' else re.sub(STRING, lambda found: library.quote(unquote(found[0])), text)
    parsed = parse(text)
    return "error" if isinstance(parsed, ParseError) else _at_time(parsed.source, now)


def _at_time(source: str, now: int) -> str:
    return source.replace(_NESTED_CURRENT_TIME, CURRENT_TIME if dialect.current.strict else NOW).replace(NOW, str(now))


def conjuncts(node: Node) -> Iterator[Node]:
    """The terms that must all hold for `node` to hold."""
    inner = node
    while inner.form is Form.GROUP:
        inner = inner.children[0]
    if inner.form is Form.OPERATOR and inner.label == "&&":
        for child in inner.children:
            yield from conjuncts(child)
    else:
        yield inner


def is_plain_list(node: Node) -> bool:
    """Whether it gives a list whose items are values already, and so mean the same in any scope."""
    if node.form is Form.LIST:
        return all(item.form is Form.LITERAL for item in node.children)
    return node.form is Form.CALL and node.label == "split"


def is_scope(node: Node) -> bool:
    return node.text.lower() in SCOPE_NAMES


def is_reference(node: Node) -> bool:
    """Whether it is a plain `x`, `MY.x` or `TARGET.x`."""
    plain = node.form is Form.NAME or (node.form is Form.SELECT and is_scope(node.children[0]))
    return plain and node.label.lower() not in AD_NAMES


class _Token(NamedTuple):
    kind: str  # name, number, string, end, or the sign itself
    text: str
    start: int


def _tokens(text: str) -> Iterator[_Token]:
    for found in _TOKEN.finditer(text):
        kind, word = str(found.lastgroup), found[0]
        if kind == "sign":
            kind = "?:" if word[0] == "?" and len(word) > 1 else word
        elif kind == "name":
            kind = _OPERATOR_WORDS.get(word.lower(), kind)
        if kind != "space":
            yield _Token(kind, word, found.start())
    yield _Token("end", "", len(text))


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = list(_tokens(text))
        self._sources = [library.quote(unquote(t.text)) if t.kind == "string" else t.text for t in self._tokens]
        self._at = 0
        self._nesting = -1

    def parse(self) -> Expression:
        root = self._conditional()
        self._expect("end")
        return Expression(root, " ".join(filter(None, self._sources)))

    def _conditional(self) -> Node:
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            raise ParseError(f"nested more than {MAX_NESTING} deep")
        first = self._at
        node = self._binary()
        if self._accept("?"):
            if_true = self._conditional()
            self._expect(":")
            node = self._node(Form.OPERATOR, "?", first, node, if_true, self._conditional())
        self._nesting -= 1
        return node

    def _binary(self) -> Node:
        """Operators wait on a stack until one that binds no tighter arrives, so that only brackets recurse."""
        waiting: list[tuple[str, int, list[Node]]] = []  # each with its first token and its operands so far
        while True:
            first, node = self._at, self._unary()
            operator = self._tokens[self._at].kind
            chains = operator in ("&&", "||")
            while waiting and _PRECEDENCE[waiting[-1][0]] >= _PRECEDENCE.get(operator, 0) + chains:
                sign, first, operands = waiting.pop()
                node = self._node(Form.OPERATOR, sign, first, *operands, node)
            if operator not in _PRECEDENCE:
                return node
            self._at += 1
            if waiting and waiting[-1][0] == operator:
                waiting[-1][2].append(node)
            else:
                waiting.append((operator, first, [node]))

    def _unary(self) -> Node:
        signs = []
        while self._tokens[self._at].kind in ("-", "+", "!", "~") and not self._at_negative_number():
            signs.append(self._at)
            self._at += 1
        first = self._at
        node = self._postfix()
        while self._accept("?:"):  # binds tighter than any other operator
            node = self._node(Form.OPERATOR, "?:", first, node, self._postfix())
        for sign in reversed(signs):
            node = self._node(Form.OPERATOR, self._tokens[sign].kind, sign, node)
        return node

    def _postfix(self) -> Node:
        first = self._at
        node = self._primary()
        while True:
            if self._accept("."):
                node = self._node(Form.SELECT, self._name(), first, node)
            elif self._accept("["):
                index = self._conditional()
                self._expect("]")
                node = self._node(Form.SUBSCRIPT, "", first, node, index)
            else:
                return node

    def _primary(self) -> Node:
        first = self._at
        if self._at_negative_number():
            self._sources[first : first + 2] = ["-" + self._sources[first + 1], ""]
            self._at += 1
        if self._accept("number"):
            return self._node(Form.LITERAL, "", first)
        if self._accept("string"):
            while self._accept("string"):
                pass
            return self._node(Form.LITERAL, "", first)
        if self._accept("("):
            inner = self._conditional()
            self._expect(")")
            return self._node(Form.GROUP, "", first, inner)
        if self._accept("{"):
            return self._node(Form.LIST, "", first, *self._items("}"))
        if self._accept("["):
            record = self._node(Form.RECORD, "", first, *self._fields())
            self._stop_current_time(first)
            return record
        if self._accept("."):
            return self._node(Form.ROOT_NAME, self._name(), first)
        name = self._name()
        if not self._accept("("):
            return self._node(Form.LITERAL if match_literal(self._tokens[first].text) else Form.NAME, name, first)
        call = self._node(Form.CALL, name.lower(), first, *self._items(")"))
        if call.label == "time" and not call.children:
            self._sources[first : self._at] = [NOW, "", ""]
        elif call.label in LIST_WALKERS:
            self._stop_current_time(first)
        elif call.label in usage.LISTS and len(call.children) == 1:
            return self._with_usage_list(call, first)
        elif call.label in usage.LISTS:
            return call._replace(children=())  # An error, and not to be taken for the form with a list.
        return call

    def _with_usage_list(self, call: Node, first: int) -> Node:
        """The list that the function searches becomes its second argument."""
        name = usage.LISTS[call.label]
        listed = _Parser(f"MY.{name} ?: TARGET.{name}").parse()
        argument = " ".join(filter(None, self._sources[first + 2 : self._at - 1]))
        self._sources[first : self._at] = [""] * (self._at - first)
        self._sources[first] = usage.call_source(call.label, argument, listed.source)
        return call._replace(children=(*call.children, listed.root))

    def _stop_current_time(self, first: int) -> None:
        """In the scope of a nested ad the library would read the real clock, not the enclosing ad's CurrentTime."""
        for at in range(first + 1, self._at - 1):
            before, token, after = self._tokens[at - 1 : at + 2]
            if token.text.lower() == CURRENT_TIME and before.kind != "." and after.kind not in ("(", "="):
                self._sources[at] = _NESTED_CURRENT_TIME

    def _items(self, closer: str) -> list[Node]:
        items: list[Node] = []
        while not self._accept(closer):
            if items:
                self._expect(",")
            items.append(self._conditional())
        return items

    def _fields(self) -> list[Node]:
        fields = []
        while not self._accept("]"):
            if not self._accept(";"):
                first, name = self._at, self._name()
                if name.lower() in SCOPE_NAMES:
                    raise ParseError(f"a nested ad redefines {name}")
                self._expect("=")
                fields.append(self._node(Form.FIELD, name, first, self._conditional()))
        return fields

    def _name(self) -> str:
        self._expect("name")
        return self._tokens[self._at - 1].text.strip("'")

    def _at_negative_number(self) -> bool:
        sign = self._tokens[self._at]
        if sign.kind != "-":
            return False
        number = self._tokens[self._at + 1]
        return number.kind == "number" and number.start == sign.start + 1

    def _accept(self, kind: str) -> bool:
        found = self._tokens[self._at].kind == kind
        self._at += found
        return found

    def _expect(self, kind: str) -> None:
        if not self._accept(kind):
            token = self._tokens[self._at]
            if token.kind == "end":
                raise ParseError("ends too soon")
            what = "string" if token.kind == "string" else ascii(token.text[:40])
            raise ParseError(f"unexpected {what} at character {token.start + 1}")

    def _node(self, form: Form, label: str, first: int, *children: Node) -> Node:
        chained = len(children) - 1 if label in ("&&", "||") else 1
        depth = chained + (max([child.depth for child in children]) if children else 0)
        if depth > MAX_DEPTH:
            raise ParseError(f"more than {MAX_DEPTH} operators deep")
        last = self._tokens[self._at - 1]
        return Node(form, label, children, self._text[self._tokens[first].start : last.start + len(last.text)], depth)
