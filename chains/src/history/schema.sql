-- Each distinct definition of a chain that some run began with.
CREATE TABLE definitions (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL UNIQUE
);

CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    chain TEXT NOT NULL COLLATE NOCASE,
    status TEXT NOT NULL,
    cause TEXT NOT NULL,
    date TEXT NOT NULL,
    slot TEXT,
    params TEXT NOT NULL,
    parent INTEGER,
    created TEXT NOT NULL,
    started TEXT,
    ended TEXT,
    repairs INTEGER NOT NULL DEFAULT 0,
    message TEXT,
    definition INTEGER NOT NULL,
    UNIQUE (chain, slot)
);
CREATE INDEX runs_by_chain ON runs (chain, id);
CREATE INDEX runs_by_parent ON runs (parent) WHERE parent IS NOT NULL;
CREATE INDEX unfinished_runs ON runs (id) WHERE ended IS NULL;

CREATE TABLE steps (
    run INTEGER NOT NULL,
    step TEXT NOT NULL COLLATE NOCASE,
    firing INTEGER NOT NULL,
    status TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    started TEXT,
    ended TEXT,
    rows INTEGER,
    message TEXT,
    help TEXT,
    branch TEXT,
    child INTEGER,
    place INTEGER NOT NULL,
    tries INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    passed INTEGER NOT NULL,
    process TEXT,
    -- Rises with every write, so that a reader can ask for what is new.
    change INTEGER NOT NULL,
    PRIMARY KEY (run, step, firing)
) WITHOUT ROWID;

-- How far the planner has got with each chain.
CREATE TABLE positions (
    chain TEXT PRIMARY KEY COLLATE NOCASE,
    fingerprint TEXT NOT NULL,
    known TEXT NOT NULL,
    last_slot TEXT NOT NULL,
    deadline TEXT,
    last_deadline TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE paused (chain TEXT PRIMARY KEY COLLATE NOCASE) WITHOUT ROWID;

-- The deadline that a chain has missed, until a run of it succeeds.
CREATE TABLE late (chain TEXT PRIMARY KEY COLLATE NOCASE, deadline TEXT NOT NULL) WITHOUT ROWID;

-- Chains whose newest ending was a failure.
CREATE TABLE failing (chain TEXT PRIMARY KEY COLLATE NOCASE) WITHOUT ROWID;

CREATE TABLE lost_slots (
    chain TEXT NOT NULL COLLATE NOCASE,
    slot TEXT NOT NULL,
    status TEXT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (chain, slot)
) WITHOUT ROWID;

-- When each event was last raised.
CREATE TABLE events (name TEXT PRIMARY KEY COLLATE NOCASE, time TEXT NOT NULL) WITHOUT ROWID;

-- The files that have already started a chain.
CREATE TABLE seen_files (
    chain TEXT NOT NULL COLLATE NOCASE,
    file TEXT NOT NULL,
    PRIMARY KEY (chain, file)
) WITHOUT ROWID;

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    notifier TEXT NOT NULL,
    alert TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    next_try TEXT NOT NULL,
    error TEXT
);
