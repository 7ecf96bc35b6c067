"""Fair, repeatable, budgeted verdicts from language-model judges."""
