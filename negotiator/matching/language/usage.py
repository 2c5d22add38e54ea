"""The negotiator's own two ClassAd functions, `ResourcesInUseByUser` and `ResourcesInUseByUsersGroup`.

`classad2` cannot call back into Python. So the planner gives the job ad a string that lists everyone's usage, and each
call is rewritten as a search in that string. Caches then see usage change as they see any attribute change.
"""

from collections.abc import Mapping

from negotiator.matching.language.library import quote
from protocol.ad import literal

BY_USER, BY_GROUP = "SubmitterListOfUserResourcesInUse", "SubmitterListOfGroupResourcesInUse"
LISTS = {"resourcesinusebyuser": BY_USER, "resourcesinusebyusersgroup": BY_GROUP}
"""By function, in lower case, the job attribute that it searches."""

# The subject is the argument, followed by a tab, a name, a blank and an amount for each entry. The last entry has no
# name, and is the default. A user must equal the argument; of groups, the longest that begins it is taken.
_NAME_IN_ARGUMENT = {BY_USER: r"^(\S+)", BY_GROUP: r"(?i)^([^\s@]+)\.[^\t]*@[^\t]*"}
_AMOUNT = r"\2"


def list_text(amounts: Mapping[str, float], default: float | None) -> str:
    """The value for one of the `LISTS`. Without a default, the function gives `error` for other names."""
    entries = [*amounts.items(), ("", "none" if default is None else default)]
    return literal("".join(f"\t{name} {amount}" for name, amount in entries))


def call_source(function: str, argument: str, usage: str) -> str:
    """The call in the library's syntax, given the sources of its argument and of its list."""
    pattern = quote(rf"(?|{_NAME_IN_ARGUMENT[LISTS[function]]}\t(?:.*\t)?\1 (\S+)|()\t (\S+)$)")
    return f"real(regexps({pattern}, strcat(substr({argument}, 0) ?: error, {usage}), {quote(_AMOUNT)}))"
