"""Throwaway pools, and experiments on them."""
