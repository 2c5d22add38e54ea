"""The names of the attributes that the negotiator or a claim adds to an ad, and that therefore no job sets."""

SUPPLIED = frozenset(
    f"{side}{name}".lower()
    for side in ("Submitter", "Remote")
    for name in (
        *("User", "Owner", "UserPrio", "UserFloor", "UserResourcesInUse"),
        *("Group", "GroupQuota", "GroupResourcesInUse", "NegotiatingGroup", "Autoregroup"),
    )
) | {"submittorprio"}
"""In lower case. `PolicyAttributes` works out the values of those that the negotiator adds."""
