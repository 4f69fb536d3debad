"""What a taskset's author subclasses."""
