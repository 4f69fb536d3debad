"""What the tabs of a trace show, as sections of text. There are no widgets here."""
