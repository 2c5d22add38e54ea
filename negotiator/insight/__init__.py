"""What a finished cycle tells people: why a job waits, who got what, and what another policy would have done."""
