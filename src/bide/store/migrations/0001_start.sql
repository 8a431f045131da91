-- Each row keeps its whole value as JSON in `doc`. The other columns are there to be searched.

CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    visible INTEGER NOT NULL,
    active INTEGER NOT NULL,  -- held, or in the foreground: the daemon keeps these in memory
    started_at REAL NOT NULL,
    expires_at REAL,
    log_bytes INTEGER NOT NULL,
    doc TEXT NOT NULL
);
CREATE INDEX sessions_by_owner ON sessions (owner, started_at);
CREATE INDEX sessions_by_expiry ON sessions (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX sessions_with_logs ON sessions (started_at, log_bytes) WHERE log_bytes > 0;

CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    token TEXT UNIQUE,
    name TEXT,
    owner TEXT NOT NULL,
    status TEXT NOT NULL,
    created_at REAL NOT NULL,
    ended_at REAL,
    due_at REAL,
    ticking INTEGER NOT NULL DEFAULT 0,
    doc TEXT NOT NULL
);
CREATE INDEX jobs_by_due ON jobs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX jobs_ticking ON jobs (ticking) WHERE ticking;
CREATE INDEX jobs_by_owner ON jobs (owner, created_at);
CREATE INDEX jobs_by_name ON jobs (name) WHERE name IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (ended_at) WHERE ended_at IS NOT NULL;

CREATE TABLE job_topics (
    topic TEXT NOT NULL,
    job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    PRIMARY KEY (topic, job)
) WITHOUT ROWID;
CREATE INDEX job_topics_by_job ON job_topics (job);

CREATE TABLE job_trail (
    seq INTEGER PRIMARY KEY,
    job TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    what TEXT NOT NULL,
    detail TEXT NOT NULL,
    first_at REAL NOT NULL,
    last_at REAL NOT NULL,
    count INTEGER NOT NULL
);
CREATE INDEX job_trail_by_job ON job_trail (job, seq);

CREATE TABLE counts (name TEXT PRIMARY KEY, value INTEGER NOT NULL);
INSERT INTO counts VALUES ('pending jobs', 0);

CREATE TABLE wakes (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    session TEXT,
    delivered_at REAL,
    doc TEXT NOT NULL
);
CREATE INDEX wakes_waiting ON wakes (owner, seq) WHERE delivered_at IS NULL;
CREATE INDEX wakes_by_session ON wakes (session) WHERE session IS NOT NULL;
CREATE INDEX wakes_by_delivery ON wakes (delivered_at) WHERE delivered_at IS NOT NULL;

CREATE TABLE answers (seq INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, doc TEXT NOT NULL);

CREATE TABLE routes (owner TEXT PRIMARY KEY, doc TEXT NOT NULL);

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    state TEXT NOT NULL,
    created_at REAL NOT NULL,
    expires_at REAL NOT NULL,
    doc TEXT NOT NULL
);
CREATE INDEX approvals_by_subject ON approvals (owner, fingerprint);
CREATE INDEX approvals_by_state ON approvals (state, expires_at);

CREATE TABLE grants (fingerprint TEXT PRIMARY KEY, created_at REAL NOT NULL, doc TEXT NOT NULL);

CREATE TABLE conversations (
    id TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    updated_at REAL NOT NULL,
    doc TEXT NOT NULL
);
CREATE INDEX conversations_by_state ON conversations (state);

CREATE TABLE journal (
    conversation TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    sealed TEXT NOT NULL,
    PRIMARY KEY (conversation, seq)
);
