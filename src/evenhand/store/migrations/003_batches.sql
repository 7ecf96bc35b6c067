-- Batches that were sent and not yet collected. The row comes first, so `remote` is null until the provider answers.
CREATE TABLE batches (
    token TEXT PRIMARY KEY,
    model TEXT NOT NULL,
    endpoint TEXT NOT NULL,
    remote TEXT,
    created REAL NOT NULL,
    items TEXT NOT NULL  -- JSON: {cache key: [purpose, worst-case dollars]}
);
