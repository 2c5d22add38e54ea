"""Who is next: the submitters' queues, their entitlements, and the loop that makes one grant at a time."""
