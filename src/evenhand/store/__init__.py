"""All SQL: the disposable cache of replies, and the records that last."""
