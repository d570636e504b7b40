CREATE TABLE commits (
    id      INTEGER PRIMARY KEY,
    at      TEXT NOT NULL,
    -- A step's commit has a run and a key; a person's has a user. One with a command is audited.
    run     INTEGER,
    step    TEXT UNIQUE,
    user    TEXT,
    command TEXT,
    -- 'change', 'undo', 'cleanup', or 'undone' for a change that an undo has reversed.
    effect  TEXT NOT NULL,
    report  TEXT NOT NULL
) STRICT;
CREATE INDEX commits_by_run ON commits (run);

-- The objects that a commit wrote or fetched from.
CREATE TABLE touches (
    commit_id INTEGER NOT NULL,
    object    TEXT NOT NULL,
    wrote     INTEGER NOT NULL,
    PRIMARY KEY (commit_id, object, wrote)
) STRICT, WITHOUT ROWID;

-- The ledgers. A record belongs to the versions from `born` up to, but not including, `died`.
CREATE TABLE records (
    object TEXT NOT NULL,
    kind   TEXT NOT NULL,
    key    TEXT NOT NULL,
    born   INTEGER NOT NULL,
    died   INTEGER NOT NULL,
    body   TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX records_by_version ON records (object, died, kind, key);

-- Immutable lists of segments, which records refer to by number.
CREATE TABLE segments (
    set_id  INTEGER NOT NULL,
    ordinal INTEGER NOT NULL,
    file    TEXT NOT NULL,
    layout  TEXT NOT NULL,
    rows    BLOB NOT NULL,
    UNIQUE (set_id, ordinal)
) STRICT;

CREATE TABLE files (
    name TEXT PRIMARY KEY,
    body TEXT NOT NULL
) STRICT;

-- Today's name of each object and DTP that has data.
CREATE TABLE names (
    space TEXT NOT NULL,
    id    TEXT NOT NULL,
    name  TEXT NOT NULL,
    PRIMARY KEY (space, id)
) STRICT, WITHOUT ROWID;

-- What `cleanup` has freed: the versions before `version`, and the change log up to `log`.
CREATE TABLE horizons (
    object  TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    log     INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The last numbers given out.
CREATE TABLE counters (
    request INTEGER NOT NULL,
    set_id  INTEGER NOT NULL
) STRICT;
INSERT INTO counters VALUES (0, 0);
