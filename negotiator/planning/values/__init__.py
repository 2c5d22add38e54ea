"""The planner's inputs and outputs, which never change once they are made."""
