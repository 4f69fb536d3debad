"""What an agent has made, taken out of its runtime: files for another runtime, and a git patch."""
