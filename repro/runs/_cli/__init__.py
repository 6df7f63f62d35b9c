"""The command line. It imports JAX only once there is something to compute."""
