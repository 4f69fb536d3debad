"""Reads an answer that is given in words.

`statements` finds the sentence that answers. `accepted` decides whether it affirms the expected answer, and `rivals`
whether the reply puts another forward.
"""
