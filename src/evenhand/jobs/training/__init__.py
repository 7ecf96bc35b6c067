"""A judge inside a training or serving loop: the best of several candidates, and rewards."""
