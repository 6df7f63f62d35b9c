"""What a traced program (a jaxpr) says. Only `walk.py` uses names of JAX that are not stable."""
