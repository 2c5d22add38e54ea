"""HTCondor's wire protocol. It knows nothing of scheduling, and is internal to exact-negotiator."""
