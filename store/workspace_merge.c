/* Merging one op's changes into the newest version, path by path. It reads only the rows of the paths that
 * changed, of their folders' names, and of what lies beneath them. */
#include "store/workspaces.h"

#include <inttypes.h>
#include <string.h>

STATEMENT(read_sum, "SELECT workspace_sum FROM runs WHERE id = $1");
STATEMENT(write_sum, "UPDATE runs SET workspace_sum = $2 WHERE id = $1");
STATEMENT(read_newest,
          "SELECT found.* FROM unnest($2::text[]) wanted (name), LATERAL"
          " (SELECT path, content_hash, size, mode, sensitive, from_version, to_version FROM workspace_files"
          " WHERE run_id = $1 AND path = name ORDER BY path DESC, from_version DESC LIMIT 1) found");
/* The bounds come ready made: under row-level security, one computed from `name` could not use the index. */
STATEMENT(read_beneath,
          "SELECT path, name FROM unnest($2::text[], $3::text[], $4::text[])"
          " wanted (name, low, high), LATERAL (SELECT path FROM workspace_files WHERE run_id = $1"
          " AND path > low AND path < high AND to_version IS NULL OFFSET 0) found");
STATEMENT(retire_file,
          "UPDATE workspace_files SET to_version = $4 WHERE run_id = $1 AND path = $2 AND from_version = $3");
STATEMENT(add_files,
          "INSERT INTO workspace_files (path, content_hash, size, mode, sensitive, run_id, from_version)"
          " SELECT *, $6::text, $7::bigint"
          " FROM unnest($1::text[], $2::bytea[], $3::bigint[], $4::integer[], $5::boolean[])");

/* A path that the merge must know about. */
typedef struct {
    const WorkspaceEntry *change; /* NULL for a folder on the way to one */
    bool is_folder;               /* of some file that the changes add */
    bool exists;                  /* as a file, in the newest version */
    WorkspaceFile file;
    int64_t changed_in; /* the last version that wrote or removed it */
} Place;

typedef struct {
    Tx *tx;
    Arena *arena; /* only as long as the merge */
    const char *run_id;
    const WorkspaceMerge *merge;
    Map *places;
    Texts paths;
    Texts added;
    Rows beneath;
    WorkspaceSum sum;
} Merging;

static Place *place_of(Merging *merging, Bytes path) {
    Place *place = map_get(merging->places, path);
    if (!place) {
        Arena *arena = merging->arena;
        place = NEW(arena, Place);
        map_put(merging->places, path, place);
        PUSH(arena, &merging->paths, text_from(arena, path));
    }
    return place;
}

static Result gather_places(Merging *merging) {
    WorkspaceDelta changes = merging->merge->changes;
    for (size_t i = 0; i < changes.count; i++) {
        const WorkspaceEntry *change = &changes.items[i];
        TRY(workspace_entry_check(change));
        Place *place = place_of(merging, bytes_of(change->path));
        if (place->change)
            return fail(REASON_INVALID_REQUEST, "The changes name %s twice.", change->path);
        place->change = change;
        if (change->deleted)
            continue;
        PUSH(merging->arena, &merging->added, change->path);
        for (const char *slash = strchr(change->path, '/'); (slash = strchr(slash + 1, '/'));)
            place_of(merging, (Bytes){change->path, (size_t)(slash - change->path)})->is_folder = true;
    }
    return ok();
}

static Texts each_with(Arena *arena, Texts paths, char last) {
    Texts longer = {0};
    for (size_t i = 0; i < paths.count; i++)
        PUSH(arena, &longer, text_format(arena, "%s%c", paths.items[i], last));
    return longer;
}

static Result read_places(Merging *merging) {
    Arena *arena = tx_outgoing(merging->tx);
    Texts low = each_with(arena, merging->added, '/'), high = each_with(arena, merging->added, '/' + 1);
    Rows sum, newest;
    tx_queue(merging->tx, &read_sum, PARAMS(merging->run_id), &sum);
    tx_queue(merging->tx, &read_newest, PARAMS(merging->run_id, merging->paths), &newest);
    TRY(tx_query(merging->tx, &read_beneath, PARAMS(merging->run_id, merging->added, low, high),
                 &merging->beneath));
    Bytes stored = row_bytes(rows_at(&sum, 0), 0);
    if (stored.size == sizeof merging->sum.bytes)
        memcpy(merging->sum.bytes, stored.data, stored.size);
    FOR_EACH_ROW(row, &newest) {
        Place *place = place_of(merging, row_bytes(row, 0));
        place->file = workspace_file_from_row(row);
        place->exists = row_null(row, 6);
        place->changed_in = row_int(row, place->exists ? 5 : 6);
    }
    return ok();
}

static bool ends_as_file(const Place *place) {
    return place->change ? !place->change->deleted : place->exists;
}

static Result file_and_folder(const char *path) {
    return fail(REASON_WORKSPACE_CONFLICT, "%s cannot be both a file and a folder; choose another path.",
                path);
}

static Result find_conflict(const Merging *merging) {
    for (size_t i = 0; i < merging->paths.count; i++) {
        const char *path = merging->paths.items[i];
        const Place *place = map_get(merging->places, bytes_of(path));
        /* Two ops may well both make one folder. */
        bool exclusive = !merging->merge->overwrite && !workspace_is_folder_mark(path);
        if (place->change && exclusive && place->changed_in > merging->merge->base)
            return fail(
                REASON_WORKSPACE_CONFLICT,
                "Another op changed %s meanwhile, so none of this op's changes were kept. Read it and "
                "try again.",
                path);
        if (place->is_folder && ends_as_file(place))
            return file_and_folder(path);
    }
    FOR_EACH_ROW(row, &merging->beneath) {
        const Place *place = map_get(merging->places, row_bytes(row, 0));
        if (!place || ends_as_file(place))
            return file_and_folder(row_text(row, 1));
    }
    return ok();
}

static bool differs(const Place *place, bool sensitive) {
    const WorkspaceEntry *change = place->change, *old = &place->file.entry;
    if (!change || change->deleted || !place->exists)
        return change && change->deleted == place->exists;
    return !hash_equal(change->content_hash, old->content_hash) || change->mode != old->mode ||
           sensitive != place->file.sensitive;
}

static int64_t files_gained(const Merging *merging) {
    int64_t gained = 0;
    for (MapCursor at = {0}; map_next(merging->places, &at);) {
        const Place *place = at.value;
        gained += (int)ends_as_file(place) - (int)place->exists;
    }
    return gained;
}

static void write_version(Merging *merging, WorkspaceHead *head) {
    Tx *tx = merging->tx;
    bool sensitive = merging->merge->sensitive, any = false;
    int64_t version = head->version + 1;
    Param columns[7] = {[5] = param_text(merging->run_id), [6] = param_int(version)};
    for (MapCursor at = {0}; map_next(merging->places, &at);) {
        const Place *place = at.value;
        if (!differs(place, sensitive))
            continue;
        any = true;
        const WorkspaceEntry *change = place->change;
        if (place->exists) {
            tx_queue(tx, &retire_file, PARAMS(merging->run_id, change->path, place->changed_in, version),
                     NULL);
            workspace_sum_remove(&merging->sum, &place->file.entry);
            head->files--;
            head->sensitive_files -= place->file.sensitive;
        }
        if (!change->deleted) {
            columns_add_row(
                merging->arena, columns,
                PARAMS(change->path, change->content_hash, change->size, change->mode, sensitive));
            workspace_sum_add(&merging->sum, change);
            head->files++;
            head->sensitive_files += sensitive;
        }
    }
    if (!any)
        return;
    if (columns[0].kind == PARAM_COLUMN)
        tx_queue(tx, &add_files, (Params){columns, COUNT(columns)}, NULL);
    Bytes sum = {(const char *)merging->sum.bytes, sizeof merging->sum.bytes};
    tx_queue(tx, &write_sum, PARAMS(merging->run_id, sum), NULL);
    head->version = version;
    head->hash = workspace_sum_hash(&merging->sum);
}

Result workspace_merge(Tx *tx, const char *run_id, const WorkspaceMerge *merge, WorkspaceHead *head,
                       Result *verdict) {
    *verdict = ok();
    if (merge->changes.count == 0)
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    Merging merging = {tx, arena, run_id, merge, map_new_in(arena)};
    *verdict = gather_places(&merging);
    if (failed(*verdict))
        return ok();
    TRY(read_places(&merging));
    *verdict = find_conflict(&merging);
    if (succeeded(*verdict) && head->files + files_gained(&merging) > merge->files_max)
        *verdict = fail(REASON_TOO_LARGE, "A workspace holds %" PRId64 " files at most; remove some first.",
                        merge->files_max);
    if (succeeded(*verdict))
        write_version(&merging, head);
    return ok();
}
