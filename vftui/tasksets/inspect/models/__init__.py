"""The models that a task calls: which endpoint answers each, with which settings, and who pays."""
