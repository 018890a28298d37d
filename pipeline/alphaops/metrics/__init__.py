"""Figures per group, with both of their denominators."""
