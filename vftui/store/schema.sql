-- Run format 1. Times are Unix seconds. A hash is the first 16 bytes of SHA-256.

CREATE TABLE run (                      -- one row
    id          TEXT NOT NULL,
    uid         TEXT NOT NULL,          -- random; names working folders and prefixes trace ids
    created     REAL NOT NULL,
    status      TEXT NOT NULL,          -- running, paused, finished, stopped; crashed is told by the lock
    stop_reason TEXT,
    note        TEXT,                   -- why it stopped, or what the engine is waiting for
    concurrency INTEGER NOT NULL,
    cwd         TEXT NOT NULL,
    config      TEXT NOT NULL,          -- JSON: the resolved config
    settings    TEXT NOT NULL,          -- JSON: the part of it that differs from the defaults
    identity    TEXT NOT NULL,          -- JSON: hashes of the code and files behind the scores, for resume
    notices     TEXT NOT NULL,          -- JSON: a list of warnings
    indexed     INTEGER NOT NULL DEFAULT 0  -- the last message in `search`
);

CREATE TABLE engines (                  -- each process that has owned the run
    id        INTEGER PRIMARY KEY,
    owner     TEXT NOT NULL,            -- the label on the processes and containers that it started
    version   TEXT NOT NULL,
    pid       INTEGER NOT NULL,
    started   REAL NOT NULL,
    heartbeat REAL NOT NULL
);

CREATE TABLE tasks (
    id    INTEGER PRIMARY KEY,
    idx   INTEGER NOT NULL,
    ref   TEXT NOT NULL UNIQUE,         -- idx, with a suffix if another task has it; begins a rollout's name
    key   TEXT NOT NULL,                -- a hash of the data without idx
    title TEXT,
    type  TEXT NOT NULL,
    data  TEXT NOT NULL                 -- JSON
);

CREATE TABLE rollouts (                 -- the state of each rollout's current attempt
    id             INTEGER PRIMARY KEY,
    task_id        INTEGER NOT NULL REFERENCES tasks,
    number         INTEGER NOT NULL,
    seq            INTEGER NOT NULL UNIQUE,     -- rises with every change to the row or its calls
    counted        INTEGER NOT NULL DEFAULT 1,  -- 0 once its task has left the taskset; its cost stays
    attempt        INTEGER NOT NULL DEFAULT 1,
    replay_from    INTEGER NOT NULL DEFAULT 1,  -- the first attempt whose replies may be replayed
    resampled      INTEGER NOT NULL DEFAULT 0,
    phase          TEXT NOT NULL DEFAULT 'pending',
    note           TEXT,
    timing         TEXT,                -- JSON: start and end of the five spans, model seconds, waiting seconds
    turns          INTEGER NOT NULL DEFAULT 0,
    branches       INTEGER NOT NULL DEFAULT 0,
    stop_condition TEXT,
    truncated      INTEGER NOT NULL DEFAULT 0,
    reward         REAL,                -- NULL unless scored
    rewards        TEXT,                -- JSON
    metrics        TEXT,                -- JSON
    error          TEXT,                -- JSON: type, message, phase, status_code
    traceback      TEXT,
    info           TEXT,                -- JSON
    scoring        TEXT,                -- JSON: the state, and scores that needed the runtime, for rescoring
    UNIQUE (task_id, number)
);

CREATE TABLE attempts (                 -- earlier attempts, as their row in `rollouts` stood
    rollout_id     INTEGER NOT NULL REFERENCES rollouts,
    attempt        INTEGER NOT NULL,
    phase          TEXT NOT NULL,
    note           TEXT,
    timing         TEXT,
    turns          INTEGER NOT NULL,
    branches       INTEGER NOT NULL,
    stop_condition TEXT,
    truncated      INTEGER NOT NULL,
    reward         REAL,
    rewards        TEXT,
    metrics        TEXT,
    error          TEXT,
    traceback      TEXT,
    info           TEXT,
    scoring        TEXT,
    PRIMARY KEY (rollout_id, attempt)
);

CREATE TABLE messages (                 -- each distinct message, once
    id   INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    body TEXT NOT NULL                  -- JSON; an inline image is {"blob": hash} in place of its url
);

CREATE TABLE blobs (                    -- images, tool lists and settings, once each
    hash BLOB PRIMARY KEY,
    body TEXT NOT NULL
);

CREATE TABLE nodes (
    rollout_id INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    parent     INTEGER,
    message    BLOB NOT NULL,
    sampled    INTEGER NOT NULL,
    time       REAL NOT NULL,
    label      TEXT,
    original   BLOB,
    change     TEXT,
    tokens     TEXT,                    -- JSON
    PRIMARY KEY (rollout_id, attempt, number)
) WITHOUT ROWID;

CREATE TABLE calls (                    -- written before the call is sent, and again when it ends
    rollout_id         INTEGER NOT NULL,
    attempt            INTEGER NOT NULL,
    number             INTEGER NOT NULL,
    role               TEXT NOT NULL,
    label              TEXT,
    model              TEXT NOT NULL,
    requested_model    TEXT,
    dialect            TEXT NOT NULL,
    sampling           BLOB,
    dropped            TEXT,            -- JSON
    tools              BLOB,
    prompt_node        INTEGER,
    node               INTEGER,
    prompt             BLOB,            -- a judge's request: message hashes, end to end
    reply              BLOB,
    start              REAL NOT NULL,
    end                REAL,
    finish_reason      TEXT,
    input_tokens       INTEGER,         -- NULL when the call is unmetered
    cache_read_tokens  INTEGER,
    cache_write_tokens INTEGER,
    output_tokens      INTEGER,
    reasoning_tokens   INTEGER,
    cost_usd           REAL,
    raw_usage          TEXT,            -- JSON, as the endpoint gave it
    error              TEXT,            -- JSON
    replay_of          TEXT,            -- set on an answer from the record, which no total counts
    active_seconds     REAL NOT NULL,
    PRIMARY KEY (rollout_id, attempt, number)
) WITHOUT ROWID;

CREATE TABLE bodies (                   -- the wire form of a relayed reply, so that a replay is exact
    rollout_id INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    body       BLOB NOT NULL,           -- zlib, with the reply's stored message as the dictionary
    PRIMARY KEY (rollout_id, attempt, number)
);

CREATE TABLE logs (
    rollout_id INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    time       REAL NOT NULL,
    source     TEXT NOT NULL,
    text       TEXT NOT NULL,
    PRIMARY KEY (rollout_id, attempt, number)
);

CREATE VIRTUAL TABLE search USING fts5(text, content='', columnsize=0);  -- rowid is messages.id
