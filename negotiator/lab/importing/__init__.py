"""Makes a scenario of a real pool's machines, policy and job history."""
