"""Who a peer is and what it may do: policies, sessions, authentication methods and authorization."""

from protocol.security.context import Security

__all__ = ["Security"]
