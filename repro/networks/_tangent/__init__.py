"""The empirical neural tangent kernel of any module."""
