"""What the store adds for rollouts of several traces: their joint state, and the scores of each role."""
