-- Run format 2. Times are Unix seconds. A hash is the first 16 bytes of SHA-256.
-- A run holds evals, an eval holds rollouts, and each attempt at a rollout holds one trace for each run of an agent.

CREATE TABLE run (                      -- one row
    id          TEXT NOT NULL,
    uid         TEXT NOT NULL,          -- random; names working folders and prefixes trace ids
    name        TEXT,
    tags        TEXT,                   -- JSON: a list
    created     REAL NOT NULL,
    status      TEXT NOT NULL DEFAULT 'running',  -- or paused, finished, stopped; crashed is told by the lock
    stop_reason TEXT,
    note        TEXT,                   -- why it stopped, or what the engine is waiting for
    concurrency INTEGER NOT NULL,
    cwd         TEXT NOT NULL,
    origin      TEXT NOT NULL DEFAULT '{}',  -- JSON: such as `served` or `imported_from`, for a run that `run` did not make
    notices     TEXT NOT NULL DEFAULT '[]',  -- JSON: a list of warnings
    indexed     INTEGER NOT NULL DEFAULT 0,  -- the last message in `search`
    summary     TEXT                    -- JSON: a large run's results, with the state that they were computed from
);

CREATE TABLE evals (                    -- a model, a taskset and settings; the first has the run's own config
    id          INTEGER PRIMARY KEY,
    name        TEXT NOT NULL UNIQUE,
    spec        TEXT NOT NULL DEFAULT '{}',  -- JSON: how it differs from the run's config, and each role's model
    config      TEXT NOT NULL,          -- JSON: the resolved config
    settings    TEXT NOT NULL,          -- JSON: the part of it that differs from the defaults
    identity    TEXT NOT NULL,          -- JSON: hashes of the code and files behind the scores, for resume
    stop_reason TEXT                    -- set if it stopped before the run did
);

CREATE TABLE engines (                  -- each process that has owned the run
    id        INTEGER PRIMARY KEY,
    owner     TEXT NOT NULL,            -- the label on the processes and containers that it started
    version   TEXT NOT NULL,
    pid       INTEGER NOT NULL,
    started   REAL NOT NULL,
    heartbeat REAL NOT NULL
);

CREATE TABLE tasks (                    -- evals that began with the very same tasks share these rows
    id     INTEGER PRIMARY KEY,
    idx    INTEGER NOT NULL,
    ref    TEXT NOT NULL,               -- idx, with a suffix if another task of the eval has it; names its rollouts
    key    TEXT NOT NULL,               -- a hash of the data without idx
    source TEXT,                        -- a hash of what is asked, whatever its wording; NULL from format 1
    title  TEXT,
    type   TEXT NOT NULL,
    short  TEXT,                        -- JSON: the data's short values again, by dotted name, to be read quickly
    data   TEXT NOT NULL                -- JSON
);

CREATE INDEX tasks_by_ref ON tasks (ref);

CREATE TABLE task_fields (              -- each field that any task's data has set
    path TEXT NOT NULL UNIQUE           -- JSON: the keys that lead to it
);

CREATE TABLE rollouts (                 -- the state of each rollout's current attempt, over all of its traces
    id             INTEGER PRIMARY KEY,
    eval_id        INTEGER NOT NULL REFERENCES evals,
    task_id        INTEGER NOT NULL REFERENCES tasks,
    number         INTEGER NOT NULL,
    seq            INTEGER NOT NULL UNIQUE,     -- rises with every change to the row or its calls
    counted        INTEGER NOT NULL DEFAULT 1,  -- 0 once its task has left the taskset; its cost stays
    attempt        INTEGER NOT NULL DEFAULT 1,
    replay_from    INTEGER NOT NULL DEFAULT 1,  -- the first attempt whose replies may be replayed
    resampled      INTEGER NOT NULL DEFAULT 0,
    phase          TEXT NOT NULL DEFAULT 'pending',
    note           TEXT,
    turns          INTEGER NOT NULL DEFAULT 0,
    branches       INTEGER NOT NULL DEFAULT 0,
    stop_condition TEXT,
    truncated      INTEGER NOT NULL DEFAULT 0,
    diverged       INTEGER NOT NULL DEFAULT 0,
    reward         REAL,                -- the sum of `rewards`; NULL unless scored
    rewards        TEXT,                -- JSON: each score times its weight, as a mean over the trainable traces
    metrics        TEXT,                -- JSON
    error          TEXT,                -- JSON: type, message, phase, status_code
    started        REAL,                -- this and the next nine repeat `timing`, in a form that SQL can sum
    ended          REAL,                -- NULL while a phase is open
    boot_us        INTEGER,             -- microseconds; NULL until the phase has ended
    setup_us       INTEGER,
    running_us     INTEGER,
    finalize_us    INTEGER,
    scoring_us     INTEGER,
    model_us       INTEGER,             -- these three are the parts of running
    harness_us     INTEGER,
    waiting_us     INTEGER,
    timing         TEXT,                -- JSON: start and end of the five phases, model seconds, waiting seconds
    UNIQUE (task_id, eval_id, number)
);

CREATE TABLE attempts (                 -- earlier attempts, as their row in `rollouts` stood
    rollout_id     INTEGER NOT NULL REFERENCES rollouts,
    attempt        INTEGER NOT NULL,
    phase          TEXT NOT NULL,
    note           TEXT,
    turns          INTEGER NOT NULL,
    branches       INTEGER NOT NULL,
    stop_condition TEXT,
    truncated      INTEGER NOT NULL,
    diverged       INTEGER NOT NULL,
    reward         REAL,
    rewards        TEXT,
    metrics        TEXT,
    error          TEXT,
    timing         TEXT,
    PRIMARY KEY (rollout_id, attempt)
);

CREATE TABLE traces (                   -- one run of an agent, in any attempt; a lone one gets its row as it ends
    rollout_id     INTEGER NOT NULL REFERENCES rollouts,
    attempt        INTEGER NOT NULL,
    trace          INTEGER NOT NULL,    -- from 0, in the order that they began
    agent          TEXT NOT NULL,
    trainable      INTEGER NOT NULL,    -- whether its scores count towards the rollout's
    task           TEXT,                -- JSON: type and data, where the agent had another task than the rollout
    phase          TEXT NOT NULL,
    timing         TEXT,                -- JSON: as in `rollouts`, and then `true` while it waits for its next turn
    stop_condition TEXT,
    scores         TEXT,                -- JSON: each reward before its weight; format 1 kept only the product
    weights        TEXT,                -- JSON: each weight that is not 1
    metrics        TEXT,                -- JSON
    error          TEXT,                -- JSON
    traceback      TEXT,
    info           TEXT,                -- JSON
    scoring        TEXT,                -- JSON: the state, and scores that needed the runtime, for rescoring
    PRIMARY KEY (rollout_id, attempt, trace)
) WITHOUT ROWID;

CREATE TABLE messages (                 -- each distinct message, once
    id   INTEGER PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    body TEXT NOT NULL                  -- JSON; an inline image is {"blob": hash} in place of its url
);

CREATE TABLE blobs (                    -- images, tool lists, settings and the content of files, once each
    hash BLOB PRIMARY KEY,
    body TEXT NOT NULL                  -- for a file, a BLOB in zlib's format, whose hash is of 'file', NUL and its bytes
);

CREATE TABLE nodes (
    rollout_id INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    trace      INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    parent     INTEGER,
    message    BLOB NOT NULL,
    sampled    INTEGER NOT NULL,
    time       REAL NOT NULL,
    label      TEXT,
    original   BLOB,
    change     TEXT,
    tokens     TEXT,                    -- JSON
    PRIMARY KEY (rollout_id, attempt, trace, number)
) WITHOUT ROWID;

CREATE TABLE calls (                    -- written before the call is sent, and again when it ends
    rollout_id         INTEGER NOT NULL,
    attempt            INTEGER NOT NULL,
    trace              INTEGER NOT NULL,
    number             INTEGER NOT NULL,
    role               TEXT NOT NULL,   -- agent, judge or any other name; each role's cost is added up apart
    label              TEXT,
    model              TEXT NOT NULL,
    requested_model    TEXT,
    dialect            TEXT NOT NULL,
    sampling           BLOB,
    dropped            TEXT,            -- JSON
    tools              BLOB,
    prompt_node        INTEGER,
    node               INTEGER,
    prompt             BLOB,            -- a request that is not the agent's: message hashes, end to end
    reply              BLOB,
    start              REAL NOT NULL,   -- this and `end` are 0 for an imported call whose time is unknown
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
    replay_of          TEXT,            -- set on a replayed call, which no total counts
    active_seconds     REAL NOT NULL,
    PRIMARY KEY (rollout_id, attempt, trace, number)
) WITHOUT ROWID;

CREATE TABLE bodies (                   -- the wire form of a relayed reply, so that a replay is exact
    rollout_id INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    trace      INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    body       BLOB NOT NULL,           -- zlib, with the reply's stored message as the dictionary
    PRIMARY KEY (rollout_id, attempt, trace, number)
);

CREATE TABLE logs (
    rollout_id INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    trace      INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    time       REAL NOT NULL,
    source     TEXT NOT NULL,
    text       TEXT NOT NULL,
    PRIMARY KEY (rollout_id, attempt, trace, number)
);

CREATE TABLE files (                    -- what an agent made, changed or deleted
    rollout_id INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    trace      INTEGER NOT NULL,
    path       BLOB NOT NULL,           -- as the file system spells it, which need not be UTF-8; a folder's ends in /
    mode       INTEGER,                 -- its type and permissions; NULL if it was deleted
    size       INTEGER,
    content    BLOB,                    -- a hash in `blobs`; NULL if it was deleted or left out; a link's is its target
    original   BLOB,                    -- the same before the agent began: NULL if new, x'' if not kept, x'00' if unknown
    note       TEXT,                    -- why it was left out, or how its content was altered
    PRIMARY KEY (rollout_id, attempt, trace, path)
);

CREATE TABLE annotations (              -- only added to, but for a live intervention; one never replaces a score
    id         INTEGER PRIMARY KEY,
    rollout_id INTEGER NOT NULL REFERENCES rollouts,
    attempt    INTEGER NOT NULL,
    trace      INTEGER,                 -- NULL for one on the whole rollout
    node       INTEGER,                 -- NULL for one on the whole trace
    kind       TEXT NOT NULL,           -- label, note, scan, sample or intervention
    name       TEXT NOT NULL,
    value      TEXT,                    -- JSON
    text       TEXT,
    detail     TEXT,                    -- JSON: what its kind needs besides, such as a sample's seed
    author     TEXT NOT NULL,           -- a user or a model
    created    REAL NOT NULL,
    supersedes INTEGER REFERENCES annotations
);

CREATE INDEX annotations_by_rollout ON annotations (rollout_id, name);

CREATE VIRTUAL TABLE search USING fts5(text, content='', columnsize=0);  -- rowid is messages.id
