-- The images of all items and conversations, each once. One that is only a URL has no bytes.
CREATE TABLE images (
    digest TEXT PRIMARY KEY,
    media_type TEXT NOT NULL,
    size INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    url TEXT,
    data BLOB NOT NULL
);

-- The names by which `history` finds runs. `job` is empty for a whole run, and a random key for one job of a run.
-- A row is written when the work starts, so that work which never ends is a gap in its history.
CREATE TABLE names (
    run TEXT NOT NULL,
    job TEXT NOT NULL,
    name TEXT NOT NULL,
    started REAL NOT NULL,
    -- The key of the job's evaluation, once the job has ended.
    evaluation TEXT,
    -- The series whose level the user has accepted from this run on, as a JSON list of their hashes.
    accepted TEXT,
    PRIMARY KEY (run, job)
);
CREATE INDEX names_in_order ON names (name, started);

-- The summary in a sentence, so that runs are listed without being read. Earlier releases stored none.
ALTER TABLE evaluations ADD conclusion TEXT;

CREATE INDEX runs_in_order ON runs (updated);
