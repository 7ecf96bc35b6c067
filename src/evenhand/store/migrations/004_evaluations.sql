-- One job's results. `summary` is its figures as JSON, and is null until the job ends.
-- `key` is random, or else a name that all the run's processes add to.
CREATE TABLE evaluations (
    id INTEGER PRIMARY KEY,
    run TEXT NOT NULL,
    key TEXT NOT NULL,
    kind TEXT NOT NULL,
    summary TEXT,
    UNIQUE (run, key)
);

-- Each judged case, pair or conversation, as JSON, in the order that they came.
CREATE TABLE items (
    id INTEGER PRIMARY KEY,
    evaluation INTEGER NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX items_by_evaluation ON items (evaluation);

-- The long texts of all summaries and items, each once.
CREATE TABLE texts (
    hash TEXT PRIMARY KEY,
    text TEXT NOT NULL
);

-- The other columns of a conversation's row, as JSON. They go when it is forgotten.
ALTER TABLE conversations ADD metadata TEXT;

-- When the metadata or the checklist last changed, so that restoring an older copy cannot undo it.
ALTER TABLE conversations ADD changed TEXT;

-- For each question that was answered no, [turn, nearest quote, reason], as JSON. Earlier releases kept none.
ALTER TABLE answered ADD reasons TEXT;
