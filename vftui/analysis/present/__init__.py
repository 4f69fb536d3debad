"""Results as plain text, which the command line, the app and the reports each lay out in their own way."""
