"""The runs of one name over time, and whether any metric has drifted down."""
