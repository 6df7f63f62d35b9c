"""What determines a run beside its config: the user's code, the data, and the precision."""
