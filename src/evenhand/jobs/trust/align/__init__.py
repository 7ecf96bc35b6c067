"""Making a judge agree with people's labels, and proving it on labels that it never saw."""
