"""The keys and dialogs that act on a run or its rollouts, which several screens share."""
