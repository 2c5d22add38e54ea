"""What a cycle reads from the collector: slots, their claim ids, and submitters."""
