"""What can go wrong. Messages are one line and never hold a key or a claim id."""

from typing import NamedTuple


class ProtocolError(Exception):
    """Anything that a peer or the network can cause."""


class Unreachable(ProtocolError):
    """No connection could be made."""


class Disconnected(ProtocolError):
    """The peer hung up."""


class TimedOut(ProtocolError):
    """The peer did not answer, or did not read, in time."""


class Malformed(ProtocolError):
    """The bytes are not what the protocol allows here."""


class Truncated(Malformed):
    """The bytes end in the middle of a value."""


class TooLarge(ProtocolError):
    """The peer went past one of our limits."""


class Refused(ProtocolError):
    """Authentication, authorization or an integrity check failed, on either side."""


class TooOld(ProtocolError):
    """The peer's release lacks something that we need, so trying again is of no use."""


class SettingError(ValueError):
    """Our own configuration is wrong. The message names the knob."""


class SettingWarning(NamedTuple):
    """A setting that does not do what it seems to say. `knob` leads to the file and line that set it."""

    knob: str
    text: str
