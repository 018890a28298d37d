"""Self-contained HTML reports, drawn from the warehouse."""
