-- Insert workspace_id, type and data in the transaction that makes the change.
CREATE TABLE IF NOT EXISTS hooklog_outbox (
    workspace_id text NOT NULL, -- the workspace's id or key
    type         text NOT NULL,
    data         json NOT NULL, -- not jsonb, which reorders members
    event_id     text NOT NULL DEFAULT gen_random_uuid() CHECK (event_id <> ''),
    created_at   timestamptz NOT NULL DEFAULT now() CHECK (isfinite(created_at)),
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    data_bytes   integer GENERATED ALWAYS AS (octet_length(data::text)) STORED
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

-- The relay moves a row here if Hooklog rejects it.
CREATE TABLE IF NOT EXISTS hooklog_outbox_rejected (
    workspace_id text NOT NULL,
    type         text NOT NULL,
    data         json NOT NULL,
    event_id     text NOT NULL,
    created_at   timestamptz NOT NULL,
    reason       text NOT NULL,
    rejected_at  timestamptz NOT NULL DEFAULT now(),
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY
);
