"""Coverage-guided fuzzing of the parsers that this project wrote itself. Run it with `make fuzz`."""
