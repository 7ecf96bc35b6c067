"""The jobs that users run. Each reads cases, judges them and returns an `Evaluation`."""
