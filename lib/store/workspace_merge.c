/* Merging one op's changes into the newest version, path by path. It reads only the rows of the paths that
 * changed, of their folders' names, and of what lies beneath them.
 *
 * A path that another op changed meanwhile is settled three ways, between the op's snapshot, the newest
 * version and the change. Times alone never conflict. Nothing ever ends up beneath a file or a link. */
#include "lib/store/workspaces.h"

#include "lib/wire/tool_caches.h"

#include <inttypes.h>
#include <string.h>

#define ROW_OF_EACH(deleted, condition) \
    "SELECT found.* FROM unnest($2::text[]) wanted (name), LATERAL (SELECT {columns}, " deleted \
    " AS deleted," \
    " coalesce(to_version, from_version) AS changed_in FROM " WORKSPACE_ROWS " AND path = name" condition \
    " ORDER BY path DESC, from_version DESC LIMIT 1) found"
enum { STEPS_PER_TURN = 1000 };
/* A path is in its place, in the map, and twice on its way to the database. */
enum { COPIES_OF_PATH = 4, BYTES_PER_PLACE = 600 };

STATEMENT(read_sum, "SELECT workspace_sum, home_sum, coalesce(workspace_line, id) FROM runs WHERE id = $1");
STATEMENT(write_sum,
          "UPDATE runs SET workspace_sum = coalesce($2, workspace_sum), home_sum = coalesce($3, home_sum)"
          " WHERE id = $1");
ROW_STATEMENT(read_newest, file_columns, ROW_OF_EACH("to_version IS NOT NULL", ""));
ROW_STATEMENT(read_at_base, file_columns, ROW_OF_EACH("to_version <= $3", " AND from_version <= $3"));
/* The bounds come ready made: under row-level security, one computed from `name` could not use the index. */
STATEMENT(read_beneath,
          "SELECT path, name FROM unnest($2::text[], $3::text[], $4::text[], $5::bigint[])"
          " wanted (name, low, high, most), LATERAL (SELECT path FROM workspace_files WHERE run_id = $1"
          " AND path > low AND path < high AND to_version IS NULL LIMIT nullif(most, 0)) found");
STATEMENT(retire_file,
          "UPDATE workspace_files SET to_version = $4 WHERE run_id = $1 AND path = $2 AND from_version = $3");
WRITE_STATEMENT(add_files, file_columns, ON_INSERT,
                "INSERT INTO workspace_files ({columns}, run_id, from_version, link_op_id)"
                " SELECT *, $1::text, $2::bigint, CASE WHEN target IS NOT NULL THEN $3::text END"
                " FROM (SELECT {arrays}) given ({columns})");

/* The agent's home, or all the rest. */
typedef struct {
    WorkspaceSum sum;
    int64_t sensitive_gained;
    bool changed;
} Part;

/* A path that the merge must know about. Where it has no entry, the entry is a removal. */
typedef struct {
    const char *path;
    const WorkspaceEntry *change; /* NULL for a folder on the way to one */
    WorkspaceFile base;           /* in the op's snapshot; read only if the place is contested */
    WorkspaceFile newest;
    WorkspaceFile outcome;
    int64_t changed_in; /* the last version that wrote or removed it */
    bool gains_beneath; /* the changes add something beneath it */
    bool had_beneath;   /* the newest version has something beneath it */
    bool keeps_beneath; /* and the changes leave some of that */
} Place;

typedef struct {
    Tx *tx;
    Arena *arena; /* only as long as the merge */
    const char *run_id;
    const WorkspaceMerge *merge;
    int64_t now_ns;
    Map *places;
    const char *line; /* the run_id of its rows */
    Texts paths;
    Rows beneath;
    Part shared, home;
    size_t steps;
} Merging;

/* So that a merge of very many entries does not hold the loop. */
static void take_step(Merging *merging) {
    if (++merging->steps % STEPS_PER_TURN == 0)
        task_yield(tx_loop(merging->tx));
}

static bool is_folder(const WorkspaceEntry *entry) {
    return !entry->deleted && entry->kind == ENTRY_FOLDER;
}

static Place *place_of(Merging *merging, Bytes path) {
    take_step(merging);
    Place *place = map_get(merging->places, path);
    if (!place) {
        Arena *arena = merging->arena;
        place = NEW(arena, Place);
        place->path = text_from(arena, path);
        place->base = place->newest = (WorkspaceFile){{.path = place->path, .deleted = true}};
        map_put(merging->places, path, place);
        PUSH(arena, &merging->paths, place->path);
    }
    return place;
}

static WorkspaceEntry dated(WorkspaceEntry change, int64_t ns) {
    if (change.modified_ns == WORKSPACE_TIME_UNSET)
        change.modified_ns = ns;
    return change;
}

/* From the innermost outwards: the folders above one that is marked are marked too. */
static void mark_folders(Merging *merging, const char *path) {
    const char *area_end = strchr(path, '/');
    for (const char *slash = strrchr(path, '/'); slash > area_end;
         slash = memrchr(path, '/', (size_t)(slash - path))) {
        Place *folder = place_of(merging, (Bytes){path, (size_t)(slash - path)});
        if (folder->gains_beneath)
            return;
        folder->gains_beneath = true;
    }
}

size_t workspace_merge_memory(WorkspaceDelta changes) {
    size_t memory = 0;
    for (size_t i = 0; i < changes.count; i++) {
        const char *path = changes.items[i].path, *before = i > 0 ? changes.items[i - 1].path : "";
        size_t at = 0;
        while (path[at] && path[at] == before[at])
            at++;
        for (; path[at]; at++)
            if (path[at] == '/' || !path[at + 1])
                memory += BYTES_PER_PLACE + COPIES_OF_PATH * at;
    }
    return memory;
}

static Result gather_places(Merging *merging) {
    WorkspaceDelta changes = merging->merge->changes;
    for (size_t i = 0; i < changes.count; i++) {
        WorkspaceEntry change = dated(changes.items[i], merging->now_ns);
        TRY(workspace_entry_check(&change));
        Place *place = place_of(merging, bytes_of(change.path));
        if (place->change)
            return fail(REASON_INVALID_REQUEST, "The changes name %s twice.", change.path);
        place->change = &changes.items[i];
        if (!change.deleted)
            mark_folders(merging, change.path);
    }
    return ok();
}

static void restore_sum(Part *part, Bytes stored) {
    if (stored.size == sizeof part->sum.bytes)
        memcpy(part->sum.bytes, stored.data, stored.size);
}

static Result read_places(Merging *merging) {
    Rows sum, newest;
    tx_queue(merging->tx, &read_sum, PARAMS(merging->run_id), &sum);
    TRY(tx_query(merging->tx, &read_newest, PARAMS(merging->run_id, merging->paths), &newest));
    Bytes shared, home;
    rows_read(&sum, INTO(&shared, &home, &merging->line));
    restore_sum(&merging->shared, shared);
    restore_sum(&merging->home, home);
    FOR_EACH_ROW(row, &newest) {
        WorkspaceFile file;
        row_read(row, INTO_RECORD(&file));
        Place *place = place_of(merging, bytes_of(file.entry.path));
        place->changed_in = file.changed_in;
        if (!file.entry.deleted)
            place->newest = file;
    }
    return ok();
}

static bool is_contested(const Merging *merging, const Place *place) {
    const WorkspaceMerge *merge = merging->merge;
    return place->change && !merge->overwrite && place->changed_in > merge->base &&
           place->changed_in != merge->own;
}

/* A file or link has nothing beneath it, and a folder that stays one may keep what it has. */
static bool must_look_beneath(const Place *place) {
    if (!place->change)
        return false;
    if (place->newest.entry.deleted)
        return !place->change->deleted;
    return is_folder(&place->newest.entry) && !is_folder(place->change);
}

static Result read_surroundings(Merging *merging) {
    Arena *arena = tx_outgoing(merging->tx);
    Texts contested = {0};
    Param ranges[5] = {param_text(merging->line)};
    for (MapCursor at = {0}; map_next(merging->places, &at);) {
        const Place *place = at.value;
        if (is_contested(merging, place))
            PUSH(arena, &contested, place->path);
        /* Of a new folder, it is enough to know whether it was there without an entry. */
        if (must_look_beneath(place))
            arrays_add_row(arena, ranges + 1,
                           PARAMS(place->path, text_format(arena, "%s/", place->path),
                                  text_format(arena, "%s%c", place->path, '/' + 1),
                                  is_folder(place->change) ? 1 : 0));
    }
    Rows bases = {0};
    bool looks_beneath = ranges[1].kind == PARAM_ARRAY;
    if (contested.count == 0 && !looks_beneath)
        return ok();
    if (contested.count > 0)
        tx_queue(merging->tx, &read_at_base, PARAMS(merging->run_id, contested, merging->merge->base),
                 &bases);
    if (looks_beneath)
        tx_queue(merging->tx, &read_beneath, (Params){ranges, COUNT(ranges)}, &merging->beneath);
    TRY(tx_flush(merging->tx));
    FOR_EACH_ROW(row, &bases) {
        WorkspaceFile file;
        row_read(row, INTO_RECORD(&file));
        if (!file.entry.deleted)
            place_of(merging, bytes_of(file.entry.path))->base = file;
    }
    FOR_EACH_ROW(row, &merging->beneath) {
        place_of(merging, row_bytes(row, 1))->had_beneath = true;
    }
    return ok();
}

/* The change, with its time and level. An op that only touches an entry leaves its level as it was, and a
 * folder is as sensitive as whoever first named it. */
static WorkspaceFile as_changed(const Merging *merging, const Place *place) {
    const WorkspaceEntry *newest = &place->newest.entry;
    bool alike = workspace_entries_alike(place->change, newest);
    WorkspaceFile file = {dated(*place->change, alike ? newest->modified_ns : merging->now_ns),
                          merging->merge->sensitive};
    bool was_folder = is_folder(newest) || (newest->deleted && place->had_beneath);
    if (is_folder(place->change) ? was_folder : alike && !merging->merge->overwrite)
        file.sensitive = place->newest.sensitive;
    return file;
}

/* A folder changes with all that happens in it, and has nothing of its own to lose. */
static bool would_overwrite_unseen(const Merging *merging, const Place *place) {
    const WorkspaceEntry *newest = &place->newest.entry;
    return merging->merge->guarded && place->change && place->changed_in > merging->merge->base &&
           !newest->deleted && !is_folder(newest) && !workspace_entries_alike(place->change, newest);
}

static Result settle(const Merging *merging, Place *place) {
    place->outcome = place->change ? as_changed(merging, place) : place->newest;
    if (would_overwrite_unseen(merging, place))
        return fail(REASON_WORKSPACE_CONFLICT, "%s was changed after version %" PRId64 " of the workspace.",
                    place->path, merging->merge->base);
    if (!is_contested(merging, place))
        return ok();
    const WorkspaceEntry *ours = place->change, *theirs = &place->newest.entry, *base = &place->base.entry;
    if (workspace_entries_alike(ours, theirs)) {
        if (theirs->modified_ns > ours->modified_ns)
            place->outcome.entry.modified_ns = theirs->modified_ns;
        if (!is_folder(ours) && !workspace_entries_alike(ours, base))
            place->outcome.sensitive |= merging->merge->sensitive;
        return ok();
    }
    if (workspace_entries_alike(ours, base)) {
        /* A folder that they removed comes back for what we put in it. */
        if (!theirs->deleted || !place->gains_beneath)
            place->outcome = place->newest;
        return ok();
    }
    bool only_touched =
        workspace_entries_alike(theirs, base) && place->newest.sensitive == place->base.sensitive;
    if (only_touched || is_in_tool_cache(merging->arena, place->path))
        return ok();
    return fail(
        REASON_WORKSPACE_CONFLICT,
        "Another op changed %s meanwhile, so none of this op's changes were kept. Read it and try again.",
        place->path);
}

/* A folder stays for as long as anything is in it. */
static Result settle_all(Merging *merging) {
    for (MapCursor at = {0}; map_next(merging->places, &at);) {
        take_step(merging);
        TRY(settle(merging, at.value));
    }
    FOR_EACH_ROW(row, &merging->beneath) {
        const Place *inner = map_get(merging->places, row_bytes(row, 0));
        if (!inner || !inner->outcome.entry.deleted)
            place_of(merging, row_bytes(row, 1))->keeps_beneath = true;
    }
    for (MapCursor at = {0}; map_next(merging->places, &at);) {
        Place *place = at.value;
        const WorkspaceEntry *outcome = &place->outcome.entry;
        if (!place->gains_beneath && !place->keeps_beneath)
            continue;
        if (outcome->deleted && is_folder(&place->newest.entry))
            place->outcome = place->newest;
        if (!outcome->deleted && !is_folder(outcome))
            return fail(REASON_WORKSPACE_CONFLICT,
                        "%s cannot be both a %s and a folder; choose another path.", place->path,
                        entry_kind_names[outcome->kind]);
    }
    return ok();
}

static int64_t files_gained(const Merging *merging) {
    int64_t gained = 0;
    for (MapCursor at = {0}; map_next(merging->places, &at);) {
        const Place *place = at.value;
        gained += (int)place->newest.entry.deleted - (int)place->outcome.entry.deleted;
    }
    return gained;
}

static Bytes sum_if_changed(const Part *part) {
    return part->changed ? (Bytes){(const char *)part->sum.bytes, sizeof part->sum.bytes} : (Bytes){0};
}

static void write_sums(const Merging *merging, WorkspaceHead *head) {
    tx_queue(merging->tx, &write_sum,
             PARAMS(merging->run_id, sum_if_changed(&merging->shared), sum_if_changed(&merging->home)), NULL);
    if (merging->shared.changed)
        head->hash = workspace_sum_hash(&merging->shared.sum);
    if (merging->home.changed)
        head->home_hash = workspace_sum_hash(&merging->home.sum);
    head->sensitive_files += merging->shared.sensitive_gained;
    head->home_sensitive_files += merging->home.sensitive_gained;
    if (!hash_present(head->home_hash))
        return;
    WorkspaceSum whole = merging->shared.sum;
    workspace_sum_join(&whole, &merging->home.sum);
    head->whole_hash = workspace_sum_hash(&whole);
}

static void write_version(Merging *merging, WorkspaceHead *head) {
    Tx *tx = merging->tx;
    int64_t version = head->version + 1;
    WorkspaceFiles added = {0};
    for (MapCursor at = {0}; map_next(merging->places, &at);) {
        take_step(merging);
        const Place *place = at.value;
        const WorkspaceEntry *old = &place->newest.entry, *entry = &place->outcome.entry;
        bool sensitive = place->outcome.sensitive;
        if (workspace_entries_equal(old, entry) && (old->deleted || sensitive == place->newest.sensitive))
            continue;
        Part *part = path_in_agent_home(place->path) ? &merging->home : &merging->shared;
        part->changed = true;
        if (!old->deleted) {
            tx_queue(tx, &retire_file, PARAMS(merging->line, place->path, place->changed_in, version), NULL);
            workspace_sum_remove(&part->sum, old);
            head->files--;
            part->sensitive_gained -= place->newest.sensitive;
        }
        if (!entry->deleted) {
            PUSH(merging->arena, &added, place->outcome);
            added.items[added.count - 1].entry.path = place->path;
            workspace_sum_add(&part->sum, entry);
            head->files++;
            part->sensitive_gained += sensitive;
            head->linked |= entry->kind == ENTRY_LINK;
        }
    }
    if (!merging->shared.changed && !merging->home.changed)
        return;
    tx_write_all(tx, &add_files, PARAMS(merging->line, version, merging->merge->op_id), added.items,
                 added.count);
    write_sums(merging, head);
    head->version = version;
}

Result workspace_merge(Tx *tx, const char *run_id, const WorkspaceMerge *merge, WorkspaceHead *head,
                       Result *verdict) {
    *verdict = ok();
    if (merge->changes.count == 0)
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    Merging merging = {tx, arena, run_id, merge, wall_ns(), map_new_in(arena)};
    *verdict = gather_places(&merging);
    if (failed(*verdict))
        return ok();
    TRY(read_places(&merging));
    TRY(read_surroundings(&merging));
    *verdict = settle_all(&merging);
    int64_t gained = succeeded(*verdict) ? files_gained(&merging) : 0;
    if (gained > 0 && head->files + gained > merge->files_max)
        *verdict = fail(REASON_TOO_LARGE, "A workspace holds %" PRId64 " files at most; remove some first.",
                        merge->files_max);
    if (succeeded(*verdict))
        write_version(&merging, head);
    return ok();
}
