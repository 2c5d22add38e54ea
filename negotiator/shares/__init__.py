"""Who is entitled to how much. Pure."""
