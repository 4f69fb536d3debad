"""A trace and its parts, and the episode that holds several."""
