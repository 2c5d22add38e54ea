"""The inputs of one plan as a file, and planning them again."""
