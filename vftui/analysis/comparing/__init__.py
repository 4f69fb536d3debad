"""Two evals, task by task: pairing, the test, the verdict and the gate."""
