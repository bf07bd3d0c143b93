#include "lib/wire/workspace.h"
#include "lib/base/file.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

/* An entry's bytes: content hash, size, mode, time (little-endian) and type, which is 0 for a removal and
 * otherwise the kind plus one; then the path and a NUL; then for a link its target and a NUL. Version 1's
 * head ended after the mode. */
enum {
    SIZE_AT = HASH_SIZE,
    MODE_AT = SIZE_AT + 8,
    TIME_AT = MODE_AT + 2,
    TYPE_AT = TIME_AT + 8,
    HEAD_SIZE = TYPE_AT + 1
};

#define VERSION_1_MARK "/.capgate-folder"

const char *const entry_kind_names[] = {"file", "link", "folder", NULL};

struct Workspace {
    Map *entries;
    WorkspaceSum sum;
};

static bool is_plain_name(Bytes name) {
    return name.size > 0 && !bytes_is(name, ".") && !bytes_is(name, "..");
}

Result workspace_path_check(const char *path) {
    Bytes rest = bytes_of(path);
    if (rest.size > WORKSPACE_PATH_MAX)
        return fail(REASON_TOO_LARGE, "A path may have %d bytes at most.", WORKSPACE_PATH_MAX);
    if (!utf8_valid(rest))
        return fail(REASON_INVALID_REQUEST, "A path must be UTF-8.");
    bool rooted = bytes_starts_with(rest, "input/") || bytes_starts_with(rest, "output/") ||
                  bytes_starts_with(rest, "logs/") || bytes_starts_with(rest, "state/");
    if (!rooted || text_ends_with(path, "/"))
        return fail_plainly(REASON_PATH_OUTSIDE_WORKSPACE);
    for (Bytes name; bytes_split(&rest, '/', &name);) {
        if (!is_plain_name(name))
            return fail_plainly(REASON_PATH_OUTSIDE_WORKSPACE);
        if (name.size > WORKSPACE_NAME_MAX)
            return fail(REASON_TOO_LARGE, "A file name may have %d bytes at most.", WORKSPACE_NAME_MAX);
    }
    return ok();
}

Result workspace_entry_check(const WorkspaceEntry *entry) {
    TRY(workspace_path_check(entry->path));
    if (entry->deleted)
        return ok();
    if (entry->kind == ENTRY_FILE && (!hash_present(entry->content_hash) || entry->size < 0))
        return fail(REASON_INVALID_REQUEST, "A workspace file needs a content hash and a size.");
    if (entry->kind != ENTRY_FILE && (hash_present(entry->content_hash) || entry->size != 0))
        return fail(REASON_INVALID_REQUEST, "Only a file has content.");
    if (entry->mode & ~WORKSPACE_MODE_BITS)
        return fail(REASON_INVALID_REQUEST, "A mode has only permission bits: 0777 at most.");
    if (entry->modified_ns / SECOND_NS > TIME_NS_SECONDS_MAX ||
        entry->modified_ns / SECOND_NS < -TIME_NS_SECONDS_MAX)
        return fail(REASON_INVALID_REQUEST, "A file's time must lie in the years 1685 to 2254.");
    if (entry->kind != ENTRY_LINK)
        return entry->target ? fail(REASON_INVALID_REQUEST, "Only a link has a target.") : ok();
    Bytes target = bytes_of(entry->target ? entry->target : "");
    if (target.size == 0 || target.size > WORKSPACE_TARGET_MAX || !utf8_valid(target))
        return fail(REASON_INVALID_REQUEST, "A link needs a target: UTF-8, of %d bytes at most.",
                    WORKSPACE_TARGET_MAX);
    return entry->mode == WORKSPACE_MODE_LINK ? ok() : fail(REASON_INVALID_REQUEST, "A link's mode is 0777.");
}

bool workspace_entry_has_content(const WorkspaceEntry *entry) {
    return !entry->deleted && entry->kind == ENTRY_FILE;
}

bool workspace_entries_alike(const WorkspaceEntry *left, const WorkspaceEntry *right) {
    if (left->deleted || right->deleted)
        return left->deleted == right->deleted;
    return left->kind == right->kind && left->mode == right->mode && left->size == right->size &&
           hash_equal(left->content_hash, right->content_hash) &&
           (left->kind != ENTRY_LINK || text_equal(left->target, right->target));
}

bool workspace_entries_equal(const WorkspaceEntry *left, const WorkspaceEntry *right) {
    return workspace_entries_alike(left, right) && (left->deleted || left->modified_ns == right->modified_ns);
}

int64_t workspace_time_of(struct timespec time) {
    if (time.tv_sec >= TIME_NS_SECONDS_MAX || time.tv_sec < -TIME_NS_SECONDS_MAX)
        return (time.tv_sec < 0 ? -1 : 1) * TIME_NS_SECONDS_MAX * SECOND_NS;
    return time.tv_sec * SECOND_NS + time.tv_nsec;
}

static Result check_decoded_entry(Arena *arena, void *value) {
    (void)arena;
    return workspace_entry_check(value);
}

static const Field entry_fields[] = {
    {TEXT_FIELD("path", WorkspaceEntry, path), .required = true},
    {HASH_FIELD("contentHash", WorkspaceEntry, content_hash)},
    {INT_FIELD("size", WorkspaceEntry, size)},
    {INT_FIELD("mode", WorkspaceEntry, mode)},
    {ENUM_FIELD("kind", WorkspaceEntry, kind, entry_kind_names)},
    {TIME_NS_FIELD("modifiedAt", WorkspaceEntry, modified_ns), .fallback = WORKSPACE_UNDATED},
    {TEXT_FIELD("target", WorkspaceEntry, target)},
    {BOOL_FIELD("deleted", WorkspaceEntry, deleted)},
    {0},
};
const Shape workspace_entry_shape = {sizeof(WorkspaceEntry), entry_fields, .check = check_decoded_entry};

static void put_little_endian(uint8_t *bytes, size_t size, uint64_t number) {
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)(number >> (8 * i));
}

static uint64_t get_little_endian(const uint8_t *bytes, size_t size) {
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number |= (uint64_t)bytes[i] << (8 * i);
    return number;
}

static Bytes write_head(const WorkspaceEntry *entry, uint8_t head[HEAD_SIZE]) {
    memset(head, 0, HEAD_SIZE);
    if (!entry->deleted) {
        memcpy(head, entry->content_hash.bytes, HASH_SIZE);
        put_little_endian(head + SIZE_AT, 8, (uint64_t)entry->size);
        put_little_endian(head + MODE_AT, 2, (uint64_t)entry->mode);
        put_little_endian(head + TIME_AT, 8, (uint64_t)entry->modified_ns);
        head[TYPE_AT] = (uint8_t)(entry->kind + 1);
    }
    return (Bytes){(const char *)head, HEAD_SIZE};
}

static bool looks_like_mark(const WorkspaceEntry *entry) {
    return workspace_entry_has_content(entry) && entry->size == 0 && entry->mode == WORKSPACE_MODE_FILE &&
           entry->modified_ns == WORKSPACE_UNDATED && text_ends_with(entry->path, VERSION_1_MARK) &&
           strchr(entry->path, '/') != strrchr(entry->path, '/');
}

WorkspaceEntry workspace_entry_from_version_1(Arena *arena, WorkspaceEntry entry) {
    if (!looks_like_mark(&entry) || !hash_equal(entry.content_hash, hash_of(BYTES(""))))
        return entry;
    return (WorkspaceEntry){.path = path_directory(arena, entry.path),
                            .kind = ENTRY_FOLDER,
                            .mode = WORKSPACE_MODE_FOLDER,
                            .modified_ns = WORKSPACE_UNDATED};
}

static bool fits_version_1(const WorkspaceEntry *entry) {
    if (entry->modified_ns != WORKSPACE_UNDATED || entry->kind == ENTRY_LINK || looks_like_mark(entry))
        return false;
    if (entry->kind == ENTRY_FOLDER)
        return entry->mode == WORKSPACE_MODE_FOLDER;
    return entry->mode == WORKSPACE_MODE_FILE || entry->mode == WORKSPACE_MODE_EXECUTABLE;
}

static Hash entry_hash(const WorkspaceEntry *entry) {
    uint8_t head[HEAD_SIZE];
    Hasher hasher = hasher_new();
    if (fits_version_1(entry)) {
        bool is_folder = entry->kind == ENTRY_FOLDER;
        WorkspaceEntry file =
            is_folder ? (WorkspaceEntry){.content_hash = hash_of(BYTES("")), .mode = WORKSPACE_MODE_FILE}
                      : *entry;
        hasher_add(&hasher, BYTES("capgate/workspace-entry/1\n"));
        hasher_add(&hasher, bytes_slice(write_head(&file, head), 0, TIME_AT));
        hasher_add(&hasher, bytes_of(entry->path));
        hasher_add(&hasher, bytes_of(is_folder ? VERSION_1_MARK : ""));
    } else {
        hasher_add(&hasher, BYTES("capgate/workspace-entry/2\n"));
        hasher_add(&hasher, write_head(entry, head));
        hasher_add(&hasher, (Bytes){entry->path, strlen(entry->path) + 1});
        hasher_add(&hasher, bytes_of(entry->target ? entry->target : ""));
    }
    return hasher_finish(&hasher);
}

static void add_lanes(WorkspaceSum *sum, const uint8_t *term, int sign) {
    for (size_t at = 0; at < WORKSPACE_SUM_SIZE; at += 2) {
        int lane = (sum->bytes[at] | sum->bytes[at + 1] << 8) + sign * (term[at] | term[at + 1] << 8);
        sum->bytes[at] = (uint8_t)lane;
        sum->bytes[at + 1] = (uint8_t)((unsigned)lane >> 8);
    }
}

/* Stretches the entry's hash to the sum's width with ChaCha20, and adds or subtracts it. */
static void mix(WorkspaceSum *sum, const WorkspaceEntry *entry, int sign) {
    Hash seed = entry_hash(entry);
    static const uint8_t nonce[crypto_stream_chacha20_NONCEBYTES];
    uint8_t term[WORKSPACE_SUM_SIZE];
    crypto_stream_chacha20(term, sizeof term, nonce, seed.bytes);
    add_lanes(sum, term, sign);
}

void workspace_sum_join(WorkspaceSum *sum, const WorkspaceSum *other) {
    add_lanes(sum, other->bytes, 1);
}

void workspace_sum_add(WorkspaceSum *sum, const WorkspaceEntry *entry) {
    mix(sum, entry, 1);
}

void workspace_sum_remove(WorkspaceSum *sum, const WorkspaceEntry *entry) {
    mix(sum, entry, -1);
}

Hash workspace_sum_hash(const WorkspaceSum *sum) {
    return hash_of((Bytes){(const char *)sum->bytes, sizeof sum->bytes});
}

Hash workspace_empty_hash(void) {
    return workspace_sum_hash(&(WorkspaceSum){0});
}

Bytes workspace_delta_write(Arena *arena, WorkspaceDelta delta) {
    AUTO_BUFFER Buffer out = buffer_new(BUFFER_ROOMY);
    for (size_t i = 0; i < delta.count; i++) {
        const WorkspaceEntry *entry = &delta.items[i];
        uint8_t head[HEAD_SIZE];
        buffer_append(&out, write_head(entry, head));
        buffer_append(&out, (Bytes){entry->path, strlen(entry->path) + 1});
        if (!entry->deleted && entry->kind == ENTRY_LINK)
            buffer_append(&out, (Bytes){entry->target, strlen(entry->target) + 1});
    }
    return buffer_take(&out, arena);
}

static Result take_text(Bytes *bytes, const char **text) {
    const char *end = bytes->size ? memchr(bytes->data, '\0', bytes->size) : NULL;
    if (!end)
        return fail(REASON_INVALID_REQUEST, "The workspace delta is cut short.");
    *text = bytes->data;
    *bytes = bytes_slice(*bytes, (size_t)(end - bytes->data) + 1, SIZE_MAX);
    return ok();
}

static Result take_entry(Bytes *bytes, WorkspaceEntry *entry) {
    const uint8_t *head = (const uint8_t *)bytes->data;
    *bytes = bytes_slice(*bytes, HEAD_SIZE, SIZE_MAX);
    TRY(take_text(bytes, &entry->path));
    entry->deleted = sodium_is_zero(head, HEAD_SIZE);
    if (entry->deleted)
        return ok();
    if (head[TYPE_AT] == 0 || head[TYPE_AT] > ENTRY_FOLDER + 1)
        return fail(REASON_INVALID_REQUEST,
                    "An entry is a file, a link or a folder, and a removal has no content.");
    entry->kind = (EntryKind)(head[TYPE_AT] - 1);
    memcpy(entry->content_hash.bytes, head, HASH_SIZE);
    entry->size = (int64_t)get_little_endian(head + SIZE_AT, 8);
    entry->mode = (int64_t)get_little_endian(head + MODE_AT, 2);
    entry->modified_ns = (int64_t)get_little_endian(head + TIME_AT, 8);
    return entry->kind == ENTRY_LINK ? take_text(bytes, &entry->target) : ok();
}

Result workspace_delta_read(Arena *arena, Bytes bytes, WorkspaceDelta *delta) {
    *delta = (WorkspaceDelta){0};
    while (bytes.size > 0) {
        WorkspaceEntry entry = {0};
        TRY(take_entry(&bytes, &entry));
        TRY(workspace_entry_check(&entry));
        PUSH(arena, delta, entry);
    }
    return ok();
}

Workspace *workspace_new(void) {
    Workspace *workspace = allocate(sizeof *workspace);
    workspace->entries = map_new();
    return workspace;
}

void workspace_free(Workspace *workspace) {
    if (!workspace)
        return;
    for (MapCursor at = {0}; map_next(workspace->entries, &at);)
        free(at.value);
    map_free(workspace->entries);
    free(workspace);
}

size_t workspace_count(const Workspace *workspace) {
    return map_count(workspace->entries);
}

Hash workspace_hash_of(const Workspace *workspace) {
    return workspace_sum_hash(&workspace->sum);
}

const WorkspaceEntry *workspace_find(const Workspace *workspace, const char *path) {
    return map_get(workspace->entries, bytes_of(path));
}

const Map *workspace_entries(const Workspace *workspace) {
    return workspace->entries;
}

static WorkspaceEntry *entry_copy(const WorkspaceEntry *entry) {
    size_t path_size = strlen(entry->path) + 1, target_size = entry->target ? strlen(entry->target) + 1 : 0;
    WorkspaceEntry *copy = allocate(sizeof *copy + path_size + target_size);
    *copy = *entry;
    copy->path = memcpy(copy + 1, entry->path, path_size);
    if (entry->target)
        copy->target = memcpy((char *)(copy + 1) + path_size, entry->target, target_size);
    return copy;
}

Workspace *workspace_copy(const Workspace *workspace) {
    Workspace *copy = workspace_new();
    for (MapCursor at = {0}; map_next(workspace->entries, &at);)
        map_put(copy->entries, at.key, entry_copy(at.value));
    copy->sum = workspace->sum;
    return copy;
}

static void replace_entry(Workspace *workspace, const WorkspaceEntry *entry) {
    Bytes path = bytes_of(entry->path);
    free(entry->deleted ? map_remove(workspace->entries, path)
                        : map_put(workspace->entries, path, entry_copy(entry)));
}

void workspace_put(Workspace *workspace, const WorkspaceEntry *entry) {
    const WorkspaceEntry *old = workspace_find(workspace, entry->path);
    if (old)
        workspace_sum_remove(&workspace->sum, old);
    if (!entry->deleted)
        workspace_sum_add(&workspace->sum, entry);
    replace_entry(workspace, entry);
}

static Result sum_after(const Workspace *workspace, WorkspaceDelta delta, WorkspaceSum *sum) {
    AUTO_ARENA Arena *arena = arena_new();
    Map *seen = map_new_in(arena);
    size_t count = workspace_count(workspace);
    *sum = workspace->sum;
    for (size_t i = 0; i < delta.count; i++) {
        WorkspaceEntry *entry = &delta.items[i];
        if (map_put(seen, bytes_of(entry->path), entry))
            return fail(REASON_INVALID_REQUEST, "The workspace delta names a path twice.");
        const WorkspaceEntry *old = workspace_find(workspace, entry->path);
        if (old) {
            workspace_sum_remove(sum, old);
            count--;
        }
        if (!entry->deleted) {
            workspace_sum_add(sum, entry);
            count++;
        }
    }
    if (count > WORKSPACE_FILES_MAX)
        return fail(REASON_TOO_LARGE, "A workspace holds %d files at most.", WORKSPACE_FILES_MAX);
    return ok();
}

Result workspace_apply(Workspace *workspace, WorkspaceDelta delta, Hash expected) {
    WorkspaceSum sum;
    TRY(sum_after(workspace, delta, &sum));
    if (!hash_equal(workspace_sum_hash(&sum), expected))
        return fail(REASON_HASH_MISMATCH, "The delta does not lead to workspace %s.",
                    hash_text(expected).text);
    for (size_t i = 0; i < delta.count; i++)
        replace_entry(workspace, &delta.items[i]);
    workspace->sum = sum;
    return ok();
}
