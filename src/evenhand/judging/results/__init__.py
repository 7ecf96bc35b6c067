"""The results of judging one output or one pair, as frozen records."""
