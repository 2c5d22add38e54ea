"""One expression on all slots at once, with each slot attribute held as a numpy column."""
