"""Other people's agents, installed once and run as they are."""
