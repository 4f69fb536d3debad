"""One reader of rows for each format of file."""
