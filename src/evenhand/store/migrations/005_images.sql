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
