"""Reads and compares the answers in replies, for matchers and judges.

`reader` finds where a reply gives its answer. `numeric`, `letters`, `truth`, `text`, `formulas` and `json_answers` each
read one kind of answer there. The other modules parse or normalise text for them.
"""
