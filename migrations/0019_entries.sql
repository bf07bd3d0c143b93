-- A row of workspace_files is a file, a symbolic link or a folder, with a modification time.
-- The default is WORKSPACE_UNDATED: an entry with that time is hashed as it was before times were kept.
ALTER TABLE workspace_files
    ADD kind text NOT NULL DEFAULT 'file',
    ADD modified_ns bigint NOT NULL DEFAULT 1577836800000000000,
    ADD target text,
    ALTER content_hash DROP NOT NULL,
    ADD CONSTRAINT workspace_files_kind CHECK (
        kind IN ('file', 'link', 'folder') AND (kind = 'file') = (content_hash IS NOT NULL)
        AND (kind = 'link') = (target IS NOT NULL));

-- Whether any version has had a link. Until then, an op's path is resolved without a look at the files.
ALTER TABLE runs ADD workspace_linked boolean NOT NULL DEFAULT false;
GRANT UPDATE (workspace_linked) ON runs TO capgate_gateway;

-- A folder was an empty file in it. Only capgate_definer sees the rows of every org.
SET LOCAL ROLE capgate_definer;
UPDATE workspace_files
SET path = left(path, -length('/.capgate-folder')), kind = 'folder', mode = 493, content_hash = NULL
WHERE path LIKE '%/%/.capgate-folder' AND size = 0 AND mode = 420;
