"""Where tasks come from: a folder, a git repository, a registry or Harbor's hub."""
