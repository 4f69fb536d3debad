"""Reads and compares the answers in replies, for matchers and judges.

`reader` finds where a reply gives its answer. `numeric`, `letters`, `statements`, `math_answers` and `json_answers`
each read one kind of answer there. For `statements`, `accepted` decides whether a sentence affirms the expected answer,
and `rivals` whether the reply puts another forward. The other modules parse or normalise text for them.
"""
