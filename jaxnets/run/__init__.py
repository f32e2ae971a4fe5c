"""What users hold after training: a run, and the ensembles in it."""
