"""vftui's public API."""
