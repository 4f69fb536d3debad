"""The `sandbox` runtime: bubblewrap, with no daemon and no root."""
