"""Random expressions over a few attributes that refer to each other, rich in what the ClassAd library handles badly."""

import random

from protocol.ad import Ad

_NAMES = ["a", "b", "c", "d"]
_LEAVES = [
    *_NAMES * 5,
    *("MY.a", "TARGET.b", "a.b", "b.a", "TARGET.c.b", "MY", "TARGET", "parent", "self", "toplevel", ".a"),
    *("1", "0", "-1", "1.5", "true", "undefined", "absTime(1)", "relTime(2)"),
    *('""', '"a"', '"b"', '"a b"', '"a.b"', '"{a,b}"', '"{1}"', '"sum(b)"', '"{sum(a)}"'),
    *("{}", "{a}", "{sum(a)}", "[a=b]", "{[a=1]}", "{[b=a],[a=c]}"),
]
_UNARY = """eval eval eval split splitTime formatTime string size sum min max avg unparse unresolved isList int real
    absTime relTime interval listToArgs argsToList splitUserName toUpper envV1ToV2 mergeEnvironment join strcat"""
_BINARY = """countMatches evalInEachContext countMatches evalInEachContext member identicalMember join strcat regexp
    regexpMember quantize formatTime split unresolved stringListMember substr pow versioncmp stringListsIntersect"""
_STRUCTURES = [
    *("{@}", "{@,@}", "{member(1,@)}", "{[a=@],[a=@]}", "[a=@]", "[b=@;c=@]", "[Seconds=@]"),
    *("(@).a", "(@).b", "(@).parent", "(@)[0]", "(@)[@]", "MY[@]", "(@ ? @ : @)", "((@) ?: (@))", "@ + @", "@ =?= @"),
    *("split(@)[1]", "split(@,@)[0]", "versionGE(@,@)", 'regexp("^a.*(b|c)?",@)'),
    *('anyCompare("==",@,@)', "replaceall(@,@,@)", "evalInEachContext(@,{[a=1],[b=@]})", "evalInEachContext(a,{@})"),
]
_PATTERNS = _STRUCTURES * 2 + [f"{name}(@)" for name in _UNARY.split()] + [f"{name}(@,@)" for name in _BINARY.split()]


def tangle(seed: bytes) -> tuple[str, Ad, Ad]:
    rng = random.Random(seed)
    my = Ad({name: _expression(rng, 2) for name in rng.sample(_NAMES, 3)})
    target = Ad({name: _expression(rng, 1) for name in rng.sample(_NAMES, 2)})
    return _expression(rng, 3), my, target


def _expression(rng: random.Random, depth: int) -> str:
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(_LEAVES)
    first, *others = rng.choice(_PATTERNS).split("@")
    return first + "".join(_expression(rng, depth - 1) + part for part in others)
