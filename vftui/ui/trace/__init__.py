"""The screens that show a trace."""
