"""How much a peer may make us hold. docs/security.md states these."""

KIB = 1024
MIB = 1024 * KIB

PACKET_BYTES = MIB
COMMAND_BYTES = 256 * KIB  # one message from a peer that connected to us, or of any handshake
MESSAGE_BYTES = 16 * MIB  # one message from a daemon that we asked; also one ad of a collector's reply
JOB_LIST_BYTES = 256 * MIB  # a schedd's whole reply
REPLY_BYTES = 16 * 1024 * MIB  # a collector's whole reply
REPLY_ADS = 2_000_000
AD_ATTRIBUTES = 100_000
CONNECTIONS = 256
SESSIONS = 10_000
