"""What a pool's configuration changes about the meaning of expressions: its user maps, and strict evaluation.

The ClassAd library keeps these settings for the whole process, so this module does too. A plan puts its
policy's dialect in force before it evaluates anything.
"""

import ctypes
import sys
from types import SimpleNamespace
from typing import NamedTuple

import classad2
from classad2 import classad2_impl

# The Python bindings have no way to these settings, so HTCondor's own functions are called by their C++ symbols.
_NATIVE = ctypes.PyDLL(classad2_impl.__file__)
_RECONFIG, _SET_OLD_SEMANTICS = "_Z15ClassAdReconfigv", "_ZN7classad22SetOldClassAdSemanticsEb"
_SET_KNOB, _ADD_USER_MAP = "_Z12param_insertPKcS0_", "_Z16add_user_mappingPKcS0_"
_DROP_LOG_LINES = "_Z23dprintf_pause_bufferingv"

HAS_SYMBOLS = all(
    hasattr(_NATIVE, each) for each in (_RECONFIG, _SET_OLD_SEMANTICS, _SET_KNOB, _ADD_USER_MAP, _DROP_LOG_LINES)
)


class UserMap(NamedTuple):
    name: str
    lines: str
    """As in a map file, without `@include`."""
    by_prefix: bool = False


class Dialect(NamedTuple):
    strict: bool = False
    """STRICT_CLASSAD_EVALUATION: an unscoped name is never sought in the other ad; CurrentTime is undefined."""
    user_maps: tuple[UserMap, ...] = ()


current = Dialect()
serial = 0
"""Changes with `current`. A cached answer is good under one serial only."""


def use(dialect: Dialect) -> None:
    global current, serial
    if dialect != current:
        _NATIVE[_SET_OLD_SEMANTICS](not dialect.strict)
        current, serial = dialect, serial + 1


def load_user_maps() -> None:
    """Only the sandbox needs them: a map may hold regular expressions, so `userMap()` runs nowhere else."""
    for name, lines, by_prefix in current.user_maps:
        _NATIVE[_SET_KNOB](_bytes(f"CLASSAD_USER_MAP_PREFIX_{name}"), _bytes(str(by_prefix)))
        _NATIVE[_ADD_USER_MAP](_bytes(name), _bytes(lines))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


# On its own classad2 lacks HTCondor's functions (stringListMember, ...) and never looks for an unscoped name in
# TARGET. HTCondor's ClassAdReconfig() turns both on. Importing htcondor2 would call it too, but only after reading
# the pool's configuration, and a bad one would end the process.
if HAS_SYMBOLS:
    _NATIVE[_RECONFIG]()
    # Otherwise the library keeps its debug lines for a log that never opens: 144 bytes for each ad that it frees.
    _NATIVE[_DROP_LOG_LINES]()

# The first time that a value is a nested ad, classad2 imports htcondor2 to find its own ClassAd class. That would read
# the pool's configuration, and undo the settings above. So the first time is now, with a stand-in.
if "htcondor2" not in sys.modules:
    sys.modules["htcondor2"] = SimpleNamespace(classad=classad2)  # type: ignore[assignment]
    classad2.ExprTree("[]").eval()
    del sys.modules["htcondor2"]
