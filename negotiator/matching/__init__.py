"""ClassAd expressions evaluated over many slots at once. Pure: no I/O, no clock, no configuration."""
