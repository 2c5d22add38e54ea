"""The names of the attributes that the negotiator or a claim adds to an ad, and that therefore no job sets."""

from negotiator.matching.language.usage import BY_GROUP, BY_USER

SUPPLIED = frozenset(
    f"{side}{name}".lower()
    for side in ("Submitter", "Remote")
    for name in (
        *("User", "Owner", "UserPrio", "UserFloor", "UserResourcesInUse"),
        *("Group", "GroupQuota", "GroupResourcesInUse", "NegotiatingGroup", "Autoregroup"),
    )
) | {"submittorprio", BY_USER.lower(), BY_GROUP.lower()}
"""In lower case. `PolicyAttributes` works out the values of those that the negotiator adds."""
