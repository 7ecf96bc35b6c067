"""Using a judge inside a training or serving loop: picking the best of several candidates, and giving rewards."""
