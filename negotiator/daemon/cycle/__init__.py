"""One negotiation cycle: gather, plan, check, deliver, charge."""
