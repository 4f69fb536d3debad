"""The one metered model call, for agents and judges."""
