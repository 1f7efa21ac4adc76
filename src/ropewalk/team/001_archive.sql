-- Every key begins with the project, so each table can be partitioned or sharded by it.
-- Members reach rows only through the policies below. The schema's owner is the administrator.

CREATE TABLE projects (project text PRIMARY KEY, name text NOT NULL, marks text[] NOT NULL);

CREATE TABLE grants (project text, role name, PRIMARY KEY (project, role));

CREATE SEQUENCE session_numbers;
CREATE TABLE sessions (
    project text,
    number bigint DEFAULT nextval('session_numbers'),
    author name NOT NULL DEFAULT session_user,
    id text NOT NULL,
    client text NOT NULL DEFAULT '',
    title text NOT NULL DEFAULT '',
    cwd text NOT NULL DEFAULT '',
    branch text NOT NULL DEFAULT '',
    started float8 NOT NULL DEFAULT 0,
    ended float8 NOT NULL DEFAULT 0,
    events int NOT NULL DEFAULT 0,
    changed text[] NOT NULL DEFAULT '{}',
    touched text[] NOT NULL DEFAULT '{}',
    version text NOT NULL DEFAULT '',
    forgotten boolean NOT NULL DEFAULT false,
    PRIMARY KEY (project, number),
    UNIQUE (project, author, id)
);
CREATE INDEX ON sessions (number);
CREATE INDEX ON sessions (author);

-- `id` is the session's number, shifted, and the event's place. `stems` has the words in order.
CREATE TABLE passages (
    project text,
    id bigint,
    ref bigint NOT NULL,
    digest int NOT NULL,
    facet smallint NOT NULL,
    size int NOT NULL,
    time bigint NOT NULL,
    words tsvector NOT NULL,
    stems text NOT NULL,
    event text NOT NULL,
    PRIMARY KEY (project, id)
);
CREATE INDEX ON passages (ref);
CREATE INDEX passages_words ON passages USING gin (words) WITH (gin_pending_list_limit = 32768);
DO $$ BEGIN
    ALTER TABLE passages ALTER stems SET COMPRESSION lz4, ALTER event SET COMPRESSION lz4,
        ALTER words SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;

-- Pieces of the redacted transcripts, each named by a hash of itself and all before it.
CREATE TABLE frames (
    project text,
    session bigint,
    link bytea,
    parent bytea NOT NULL,
    origin bytea NOT NULL,
    part text NOT NULL,
    format text NOT NULL,
    folder text NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (project, session, link)
);
ALTER TABLE frames ALTER data SET STORAGE EXTERNAL;

CREATE TABLE facts (
    project text,
    author name DEFAULT session_user,
    id text,
    session text NOT NULL,
    fact text NOT NULL,
    PRIMARY KEY (project, author, id)
);

CREATE FUNCTION granted() RETURNS text[]
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = ropewalk, pg_temp AS $$
BEGIN
    IF pg_has_role(session_user, current_user, 'member') THEN
        RETURN ARRAY(SELECT project FROM projects);
    END IF;
    RETURN ARRAY(
        SELECT project FROM grants JOIN pg_roles ON rolname = role
        WHERE pg_has_role(session_user, pg_roles.oid, 'member')
    );
END $$;

-- Row security keeps `@@` away from its index, so this runs as the owner and checks grants itself.
-- Each of `terms` is an array of phrases, of which a passage must hold one.
CREATE FUNCTION matching(
    query tsquery, terms jsonb, near text[], within text, numbers bigint[], facets int[],
    since float8, until float8, most int
) RETURNS TABLE (id bigint, facet smallint, size int, "time" bigint)
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = ropewalk, pg_temp SET enable_seqscan = off SET enable_indexscan = off
SET jit = off SET work_mem = '32MB' SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    readable text[] := granted();
BEGIN
    RETURN QUERY SELECT p.id, p.facet, p.size, p.time FROM passages p
    WHERE p.words @@ query
        AND p.project = ANY (readable) AND (within IS NULL OR p.project = within)
        AND (numbers IS NULL OR p.id >> 24 = ANY (numbers))
        AND (facets IS NULL OR p.facet = ANY (facets))
        AND (p.time = 0 OR p.time >= since AND p.time < until)
        AND (near IS NULL OR p.size < 4000)
        AND (terms = '[]' OR NOT EXISTS (
            SELECT FROM jsonb_array_elements(terms) term WHERE NOT EXISTS (
                SELECT FROM jsonb_array_elements_text(term) phrase WHERE strpos(p.stems, phrase) > 0
            )
        ))
        AND (near IS NULL OR (
            SELECT max(at) - min(at) < 150 FROM unnest(near) word, strpos(p.stems, word) at
        ))
    LIMIT most;
END $$;

CREATE FUNCTION known(queries tsquery[], phrases text[]) RETURNS SETOF int
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = ropewalk, pg_temp SET enable_seqscan = off SET enable_indexscan = off
SET jit = off AS $$
DECLARE
    readable text[] := granted();
BEGIN
    RETURN QUERY SELECT place::int - 1
    FROM unnest(queries, phrases) WITH ORDINALITY wanted (query, phrase, place),
    LATERAL (
        SELECT FROM passages WHERE words @@ query AND project || '' = ANY (readable)
            AND (phrase IS NULL OR strpos(stems, phrase) > 0)
        LIMIT 1
    ) found;
END $$;

-- Every search reads the whole list of words that wait for the index, so a sync empties it.
CREATE FUNCTION settle() RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = ropewalk, pg_temp
AS $$ SELECT gin_clean_pending_list('passages_words') $$;

ALTER TABLE projects ENABLE ROW LEVEL SECURITY;
ALTER TABLE grants ENABLE ROW LEVEL SECURITY;
ALTER TABLE sessions ENABLE ROW LEVEL SECURITY;
ALTER TABLE passages ENABLE ROW LEVEL SECURITY;
ALTER TABLE frames ENABLE ROW LEVEL SECURITY;
ALTER TABLE facts ENABLE ROW LEVEL SECURITY;

CREATE POLICY read ON projects FOR SELECT USING (project = ANY ((SELECT granted())::text[]));
CREATE POLICY read ON grants FOR SELECT USING (project = ANY ((SELECT granted())::text[]));
CREATE POLICY read ON sessions FOR SELECT USING (project = ANY ((SELECT granted())::text[]));
CREATE POLICY read ON passages FOR SELECT USING (project = ANY ((SELECT granted())::text[]));
CREATE POLICY read ON facts FOR SELECT USING (project = ANY ((SELECT granted())::text[]));

-- Erasing one's own rows needs no grant, so that it still works after one is revoked.
CREATE POLICY own ON sessions USING (author = session_user) WITH CHECK (
    author = session_user AND (forgotten OR project = ANY ((SELECT granted())::text[]))
);
CREATE POLICY own ON facts USING (author = session_user)
    WITH CHECK (author = session_user AND project = ANY ((SELECT granted())::text[]));
CREATE POLICY own ON passages
    USING ((project, id >> 24) IN (SELECT project, number FROM sessions WHERE author = session_user))
    WITH CHECK (
        project = ANY ((SELECT granted())::text[])
        AND (project, id >> 24) IN (SELECT project, number FROM sessions WHERE author = session_user)
    );
CREATE POLICY own ON frames
    USING ((project, session) IN (SELECT project, number FROM sessions WHERE author = session_user))
    WITH CHECK (
        project = ANY ((SELECT granted())::text[])
        AND (project, session) IN (SELECT project, number FROM sessions WHERE author = session_user)
    );

GRANT USAGE ON SEQUENCE session_numbers TO PUBLIC;
GRANT SELECT ON projects, grants TO PUBLIC;
GRANT SELECT, INSERT, UPDATE, DELETE ON passages, frames, facts TO PUBLIC;
-- Nobody chooses a session's number, which is what makes its passages theirs.
GRANT SELECT, INSERT (project, id), UPDATE (
    id, client, title, cwd, branch, started, ended, events, changed, touched, version, forgotten
) ON sessions TO PUBLIC;
