-- batch names the last transaction that a node committed, so that it can learn
-- what became of one whose answer was lost.
ALTER TABLE nodes ADD COLUMN batch BIGINT NOT NULL DEFAULT 0;

-- What the store knows of itself: its key, and where retention has cut the log.
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value {bytes} NOT NULL
);
