CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    title TEXT NOT NULL,
    started REAL NOT NULL,
    budget REAL,
    min_coverage REAL NOT NULL,
    status TEXT NOT NULL DEFAULT 'unfinished',
    -- The last run is the one written to last, so a pytest run comes after the runs that its tests open.
    updated REAL NOT NULL
);

-- What a run found, in order: scores, pairs and summaries, each as JSON.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    kind TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX entries_by_run ON entries (run, id);

CREATE TABLE spending (
    run TEXT NOT NULL,
    model TEXT NOT NULL,
    purpose TEXT NOT NULL,
    calls INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    spent REAL NOT NULL,
    saved REAL NOT NULL,
    unpriced INTEGER NOT NULL,
    replies INTEGER NOT NULL,
    request_bytes INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    PRIMARY KEY (run, model, purpose)
);

-- Each process's part of a run's budget, in billionths of a dollar so that sums are exact.
CREATE TABLE ledger (
    run TEXT NOT NULL,
    holder INTEGER NOT NULL,
    held INTEGER NOT NULL,
    settled INTEGER NOT NULL,
    expires REAL NOT NULL,
    PRIMARY KEY (run, holder)
);
