"""The parts of ads that must not be shown."""

from functools import lru_cache

from protocol.ad import Ad

_PRIVATE = frozenset(
    {"capability", "claimid", "claimids", "claimidlist", "childclaimids", "transferkey", "remoteadmincapability"}
)
ADMIN_CAPABILITY = "_condor_PrivRemoteAdminCapability"


def is_private(name: str) -> bool:
    return name.lower() in _PRIVATE or name.lower().startswith("_condor_priv")


@lru_cache(maxsize=1024)
def _private_among(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filter(is_private, names))


def without_private(ad: Ad) -> Ad:
    return ad.without(_private_among(ad.names))
