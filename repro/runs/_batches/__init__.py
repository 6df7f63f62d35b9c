"""Many runs of one figure, as processes here or on Slurm."""
