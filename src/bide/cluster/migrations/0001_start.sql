-- The shared tables of store/migrations/, with a few columns more. Searched text sorts by bytes, as in SQLite.

CREATE TABLE machines (
    name text COLLATE "C" PRIMARY KEY,
    home text NOT NULL,  -- tells two state folders that claim one name apart
    version text NOT NULL,
    seen_at timestamptz NOT NULL,
    gone_after interval NOT NULL
);

CREATE TABLE jobs (
    rowid bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
    id text COLLATE "C" PRIMARY KEY,
    key text COLLATE "C" NOT NULL UNIQUE,
    token text COLLATE "C" UNIQUE,
    name text COLLATE "C",
    owner text COLLATE "C" NOT NULL,
    status text NOT NULL,
    created_at double precision NOT NULL,
    ended_at double precision,
    due_at double precision,
    ticking boolean NOT NULL DEFAULT FALSE,
    remind_at double precision,  -- if it is still here by then, Temporal may not know that the job is due
    doc text NOT NULL
) WITH (fillfactor = 80);
CREATE INDEX jobs_by_reminder ON jobs (remind_at) WHERE remind_at IS NOT NULL;
CREATE INDEX jobs_by_owner ON jobs (owner, rowid);
CREATE INDEX jobs_by_name ON jobs (name) WHERE name IS NOT NULL;
CREATE UNIQUE INDEX jobs_pending_names ON jobs (owner, name) WHERE name IS NOT NULL AND ended_at IS NULL;
CREATE INDEX jobs_by_end ON jobs (ended_at) WHERE ended_at IS NOT NULL;

CREATE TABLE job_topics (
    topic text COLLATE "C" NOT NULL,
    job text COLLATE "C" NOT NULL REFERENCES jobs ON DELETE CASCADE,
    PRIMARY KEY (topic, job)
);
CREATE INDEX job_topics_by_job ON job_topics (job);

CREATE TABLE job_trail (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job text COLLATE "C" NOT NULL REFERENCES jobs ON DELETE CASCADE,
    what text NOT NULL,
    detail text NOT NULL,
    first_at double precision NOT NULL,
    last_at double precision NOT NULL,
    count bigint NOT NULL
) WITH (fillfactor = 80);
CREATE INDEX job_trail_by_job ON job_trail (job, seq);

CREATE TABLE counts (name text COLLATE "C" PRIMARY KEY, value bigint NOT NULL);

CREATE TABLE wakes (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text COLLATE "C" NOT NULL UNIQUE,
    owner text COLLATE "C" NOT NULL,
    session text COLLATE "C",
    delivered_at double precision,
    doc text NOT NULL,
    lessee text COLLATE "C"  -- the machine that is handing it over
);
CREATE INDEX wakes_waiting ON wakes (owner, seq) WHERE delivered_at IS NULL;
CREATE INDEX wakes_by_session ON wakes (session) WHERE session IS NOT NULL;
CREATE INDEX wakes_by_delivery ON wakes (delivered_at) WHERE delivered_at IS NOT NULL;
CREATE INDEX wakes_leased ON wakes (lessee) WHERE lessee IS NOT NULL AND delivered_at IS NULL;

CREATE TABLE answers (key text COLLATE "C" PRIMARY KEY, doc text NOT NULL, at timestamptz NOT NULL DEFAULT now());
CREATE INDEX answers_by_age ON answers (at);

CREATE TABLE routes (owner text COLLATE "C" PRIMARY KEY, doc text NOT NULL);

CREATE TABLE approvals (
    id text COLLATE "C" PRIMARY KEY,
    owner text COLLATE "C" NOT NULL,
    fingerprint text COLLATE "C" NOT NULL,
    state text NOT NULL,
    created_at double precision NOT NULL,
    expires_at double precision NOT NULL,
    doc text NOT NULL
);
CREATE INDEX approvals_by_subject ON approvals (owner, fingerprint);
CREATE INDEX approvals_by_state ON approvals (state, expires_at);

CREATE TABLE grants (fingerprint text COLLATE "C" PRIMARY KEY, created_at double precision NOT NULL, doc text NOT NULL);

CREATE TABLE conversations (
    id text COLLATE "C" PRIMARY KEY,
    state text NOT NULL,
    updated_at double precision NOT NULL,
    doc text NOT NULL,
    -- By pattern, because jsonb refuses some escapes that a document may hold.
    machine text COLLATE "C" GENERATED ALWAYS AS (substring(doc FROM '"machine":"([^"]*)"')) STORED
);
CREATE INDEX conversations_by_machine ON conversations (machine, state);
CREATE INDEX conversations_by_update ON conversations (updated_at);

CREATE TABLE journal (
    conversation text COLLATE "C" NOT NULL REFERENCES conversations ON DELETE CASCADE,
    seq bigint NOT NULL,
    sealed text NOT NULL,
    PRIMARY KEY (conversation, seq)
);

-- News for the other machines, as "MACHINE ID OWNER". Triggers send it, so that no writer can forget to.

CREATE FUNCTION announce(id text, owner text) RETURNS void LANGUAGE sql
    RETURN pg_notify('bide', concat(coalesce(current_setting('bide.machine', TRUE), ''), ' ', id, ' ', owner));

CREATE FUNCTION announce_row() RETURNS trigger LANGUAGE plpgsql SET search_path = bide AS $$
BEGIN
    CASE TG_TABLE_NAME
        WHEN 'jobs' THEN PERFORM announce(NEW.id, CASE NEW.status WHEN 'cancelled' THEN NEW.owner ELSE '' END);
        WHEN 'approvals' THEN PERFORM announce(NEW.id, NEW.owner);
        WHEN 'conversations' THEN PERFORM announce('', 'agent:' || NEW.id);
        ELSE PERFORM announce('', NEW.owner);
    END CASE;
    RETURN NULL;
END $$;

CREATE TRIGGER announce AFTER UPDATE OF status ON jobs FOR EACH ROW EXECUTE FUNCTION announce_row();
CREATE TRIGGER announce AFTER INSERT OR UPDATE OF doc ON wakes
    FOR EACH ROW WHEN (NEW.delivered_at IS NULL) EXECUTE FUNCTION announce_row();
CREATE TRIGGER announce AFTER INSERT OR UPDATE ON routes FOR EACH ROW EXECUTE FUNCTION announce_row();
CREATE TRIGGER announce AFTER UPDATE ON approvals FOR EACH ROW EXECUTE FUNCTION announce_row();
CREATE TRIGGER announce AFTER UPDATE ON conversations FOR EACH ROW EXECUTE FUNCTION announce_row();
