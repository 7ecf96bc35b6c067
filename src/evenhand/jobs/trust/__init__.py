"""Finding out how far a judge can be trusted: labelling, auditing, aligning and probing."""
