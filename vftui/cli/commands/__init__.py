"""The commands' arguments and help. Each imports the rest of vftui only when it runs."""
