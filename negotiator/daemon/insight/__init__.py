"""Serves `why`, `status`, recordings and the status page from the running daemon."""
