"""What makes outputs for a file of questions: a user's function, an HTTP service, a model or an earlier run."""
