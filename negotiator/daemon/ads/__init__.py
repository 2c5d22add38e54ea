"""The ads that the daemon publishes about itself, its cycles and its accounts."""
