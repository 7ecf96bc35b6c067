"""The page on which people label cases."""
