"""Sockets, and the framed messages that HTCondor sends over them."""
