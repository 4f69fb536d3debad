"""The `container` runtime: Docker or Podman."""
