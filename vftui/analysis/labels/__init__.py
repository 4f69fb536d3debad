"""Labels and notes, the random sample for a review, and how well the scores agree with the labels."""
