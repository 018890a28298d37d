"""The outside: the home and its lake, the warehouse, model endpoints and compute. Private."""
