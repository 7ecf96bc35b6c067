"""Testing a judge with no labels, by changing outputs in ways whose right effect is known."""
