"""The probe job, which tests a judge without labels by changing outputs in ways whose right effect is known."""
