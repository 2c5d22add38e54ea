"""What condor_master hands to a daemon through the environment."""

from collections.abc import MutableMapping
from dataclasses import dataclass, field

from protocol.address import Address
from protocol.errors import Malformed


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A listening Unix socket on which the shared port passes us connections."""

    name: str
    descriptor: int


@dataclass(frozen=True, slots=True)
class Inheritance:
    parent_pid: int
    parent_address: Address
    endpoint: Endpoint | None
    tcp_descriptors: tuple[int, ...]
    udp_descriptors: tuple[int, ...]
    parent_key: str | None = field(repr=False)
    family_key: str | None = field(repr=False)


def take_inheritance(environment: MutableMapping[str, str]) -> Inheritance | None:
    """Read the master's two variables and remove them, so that no child sees them. None if started by hand."""
    public = environment.pop("CONDOR_INHERIT", "").split()
    keys = dict(word.partition(":")[::2] for word in environment.pop("CONDOR_PRIVATE_INHERIT", "").split())
    if not public:
        return None
    endpoint = None
    descriptors: dict[str, list[int]] = {"1": [], "2": []}
    try:
        pid, address, *rest = public
        words = iter(rest[rest.index("0") + 1 :])
        for word in words:
            if word.startswith("SharedPort:"):
                path, descriptor, *_ = word.removeprefix("SharedPort:").split("*")
                endpoint = Endpoint(path.rpartition("/")[2], int(descriptor))
            elif word in descriptors:
                descriptors[word].append(int(next(words, "").partition("*")[0]))
        tcp, udp = map(tuple, descriptors.values())
        return Inheritance(
            int(pid), Address.parse(address), endpoint, tcp, udp, keys.get("SessionKey"), keys.get("FamilySessionKey")
        )
    except ValueError:
        raise Malformed("CONDOR_INHERIT is not in the form that condor_master writes") from None
