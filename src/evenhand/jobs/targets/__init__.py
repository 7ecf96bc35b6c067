"""What makes outputs for a file of questions: a user's function, a model, or an earlier run."""
