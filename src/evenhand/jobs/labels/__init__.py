"""People's labels: drawing a sample, reading what they wrote, and correcting a judge with it."""
