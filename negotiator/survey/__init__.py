"""Looks at a running pool from outside, with queries that need READ and change nothing."""
