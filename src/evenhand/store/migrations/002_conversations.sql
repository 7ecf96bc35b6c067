CREATE TABLE checklists (
    fingerprint TEXT PRIMARY KEY,
    data TEXT NOT NULL
);

-- `checklist` is the one last used. Deleting a row here deletes the rest of its record.
CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    checklist TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE turns (
    conversation TEXT NOT NULL,
    turn INTEGER NOT NULL,
    role TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (conversation, turn)
);

-- The questions that a judge has answered, yes or no, about a turn or a whole transcript.
-- A question with no row here is unknown.
CREATE TABLE answered (
    conversation TEXT NOT NULL,
    scope TEXT NOT NULL,
    questions TEXT NOT NULL,
    judge TEXT NOT NULL,
    PRIMARY KEY (conversation, scope, questions)
) WITHOUT ROWID;

-- Judges' hits and people's corrections, in the order they were made.
CREATE TABLE facts (
    id INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX facts_by_conversation ON facts (conversation);

CREATE TABLE judgments (
    conversation TEXT NOT NULL,
    key TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (conversation, key)
);

-- `basis` is a hash of all that the grade rests on.
CREATE TABLE grades (
    conversation TEXT NOT NULL,
    revision INTEGER NOT NULL,
    basis TEXT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (conversation, revision),
    UNIQUE (conversation, basis)
);

CREATE TRIGGER turns_stay BEFORE UPDATE ON turns BEGIN SELECT RAISE(ABORT, 'turns are append-only'); END;
CREATE TRIGGER facts_stay BEFORE UPDATE ON facts BEGIN SELECT RAISE(ABORT, 'facts are append-only'); END;
CREATE TRIGGER grades_stay BEFORE UPDATE ON grades BEGIN SELECT RAISE(ABORT, 'grades are append-only'); END;

CREATE TRIGGER forget AFTER DELETE ON conversations BEGIN
    DELETE FROM turns WHERE conversation = old.id;
    DELETE FROM answered WHERE conversation = old.id;
    DELETE FROM facts WHERE conversation = old.id;
    DELETE FROM judgments WHERE conversation = old.id;
    DELETE FROM grades WHERE conversation = old.id;
END;
