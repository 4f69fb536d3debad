"""What exists only to match verifiers' imports and formats."""
