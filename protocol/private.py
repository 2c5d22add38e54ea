"""The parts of ads that must not be shown."""

from protocol.ad import Ad
from protocol.layout import Layout, once_per_layout

_PRIVATE = frozenset(
    {"capability", "claimid", "claimids", "claimidlist", "childclaimids", "transferkey", "remoteadmincapability"}
)
ADMIN_CAPABILITY = "_condor_PrivRemoteAdminCapability"


def is_private(name: str) -> bool:
    return name.lower() in _PRIVATE or name.lower().startswith("_condor_priv")


@once_per_layout
def _private_among(layout: Layout) -> tuple[str, ...]:
    return tuple(filter(is_private, layout.names))


def without_private(ad: Ad) -> Ad:
    private = _private_among(ad.layout)
    return ad.without(private) if private else ad
