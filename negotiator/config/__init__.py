"""The pool's configuration, read once and turned into immutable values."""
