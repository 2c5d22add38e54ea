"""Who a peer is and what it may do: policies, sessions, authentication methods and authorization."""

from protocol.security.context import Security
from protocol.security.knobs import list_secrets, read_secret

__all__ = ["Security", "list_secrets", "read_secret"]
