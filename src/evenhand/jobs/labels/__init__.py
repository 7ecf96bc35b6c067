"""People's labels: drawing a sample to label, writing it as a table, and reading back what they wrote."""
