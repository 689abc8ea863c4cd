-- SQLite and PostgreSQL share this text. A dialect fills in the types in braces.
-- Times are Unix milliseconds, and each body is JSON.

-- A node is a process that writes, and its row is the head of its audit chain.
CREATE TABLE nodes (
    id        {serial},
    seen      BIGINT NOT NULL,
    alive     INTEGER NOT NULL,
    seq       BIGINT NOT NULL,
    hash      {bytes} NOT NULL,
    base_seq  BIGINT NOT NULL,
    base_hash {bytes} NOT NULL
);

CREATE TABLE audit (
    id     {serial},
    chain  BIGINT NOT NULL,
    seq    BIGINT NOT NULL,
    at     BIGINT NOT NULL,
    tenant TEXT NOT NULL,
    hash   {bytes} NOT NULL,
    body   TEXT NOT NULL
);

CREATE TABLE runs (
    id     {sorted} PRIMARY KEY,
    tenant TEXT NOT NULL,
    person TEXT NOT NULL,
    active BIGINT NOT NULL,
    body   TEXT NOT NULL
);
CREATE INDEX runs_by_tenant ON runs (tenant, active, id);
CREATE INDEX runs_by_activity ON runs (active, id);

-- The columns from inbox to wrote are null for most calls, which then cost
-- nothing in those indexes.
CREATE TABLE calls (
    id          {number},
    run         TEXT NOT NULL,
    tenant      TEXT NOT NULL,
    person      TEXT NOT NULL,
    inbox       TEXT,
    idempotency TEXT,
    joinable    TEXT,
    node        BIGINT,
    due         BIGINT,
    wrote       INTEGER,
    body        TEXT NOT NULL,
    arguments   {bytes},
    evidence    {bytes},
    result      {bytes}
);
CREATE INDEX calls_by_run ON calls (run, id);
CREATE INDEX calls_in_inbox ON calls (id, tenant, person, inbox) WHERE inbox IS NOT NULL;
CREATE INDEX calls_waiting ON calls (run, inbox) WHERE inbox IS NOT NULL;
CREATE UNIQUE INDEX calls_by_key ON calls (idempotency) WHERE idempotency IS NOT NULL;
CREATE INDEX calls_joinable ON calls (joinable, run, inbox, node) WHERE joinable IS NOT NULL;
CREATE INDEX calls_by_node ON calls (node) WHERE node IS NOT NULL;
CREATE INDEX calls_due ON calls (due) WHERE due IS NOT NULL;
CREATE INDEX calls_that_wrote ON calls (wrote, run, id) WHERE wrote IS NOT NULL;

CREATE TABLE docs (
    kind    TEXT NOT NULL,
    id      {sorted} NOT NULL,
    scope   TEXT NOT NULL,
    expires BIGINT,
    body    {bytes} NOT NULL,
    PRIMARY KEY (kind, id)
);
CREATE INDEX docs_by_scope ON docs (kind, scope, id);
CREATE INDEX docs_expiring ON docs (expires) WHERE expires IS NOT NULL;

CREATE TABLE tallies (
    hour   BIGINT NOT NULL,
    tenant TEXT NOT NULL,
    metric TEXT NOT NULL,
    rule   TEXT NOT NULL,
    tool   TEXT NOT NULL,
    total  BIGINT NOT NULL,
    PRIMARY KEY (hour, tenant, metric, rule, tool)
);
