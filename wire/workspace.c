#include "wire/workspace.h"
#include "base/file.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

/* An entry's bytes: content hash, size and mode (little-endian; mode 0 is a removal), then the path and a
 * NUL. */
enum { SIZE_AT = HASH_SIZE, MODE_AT = SIZE_AT + 8, HEAD_SIZE = MODE_AT + 2 };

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
                  bytes_starts_with(rest, "logs/");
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

bool workspace_is_folder_mark(const char *path) {
    return text_equal(path_base(path), WORKSPACE_FOLDER_MARK);
}

Result workspace_entry_check(const WorkspaceEntry *entry) {
    TRY(workspace_path_check(entry->path));
    if (entry->deleted)
        return ok();
    if (!hash_present(entry->content_hash) || entry->size < 0)
        return fail(REASON_INVALID_REQUEST, "A workspace file needs a content hash and a size.");
    if (entry->mode != WORKSPACE_MODE_FILE && entry->mode != WORKSPACE_MODE_EXECUTABLE)
        return fail(REASON_INVALID_REQUEST, "A workspace file's mode is 0644 or 0755.");
    return ok();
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
    }
    return (Bytes){(const char *)head, HEAD_SIZE};
}

/* Stretches the entry's hash to the sum's width with ChaCha20, and adds or subtracts lane by lane. */
static void mix(WorkspaceSum *sum, const WorkspaceEntry *entry, int sign) {
    uint8_t head[HEAD_SIZE];
    Hasher hasher = hasher_new();
    hasher_add(&hasher, BYTES("capgate/workspace-entry/1\n"));
    hasher_add(&hasher, write_head(entry, head));
    hasher_add(&hasher, bytes_of(entry->path));
    Hash seed = hasher_finish(&hasher);

    static const uint8_t nonce[crypto_stream_chacha20_NONCEBYTES];
    uint8_t term[WORKSPACE_SUM_SIZE];
    crypto_stream_chacha20(term, sizeof term, nonce, seed.bytes);
    for (size_t at = 0; at < WORKSPACE_SUM_SIZE; at += 2) {
        int lane = (sum->bytes[at] | sum->bytes[at + 1] << 8) + sign * (term[at] | term[at + 1] << 8);
        sum->bytes[at] = (uint8_t)lane;
        sum->bytes[at + 1] = (uint8_t)((unsigned)lane >> 8);
    }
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
        uint8_t head[HEAD_SIZE];
        buffer_append(&out, write_head(&delta.items[i], head));
        buffer_append_text(&out, delta.items[i].path);
        buffer_append_byte(&out, '\0');
    }
    return buffer_take(&out, arena);
}

Result workspace_delta_read(Arena *arena, Bytes bytes, WorkspaceDelta *delta) {
    *delta = (WorkspaceDelta){0};
    while (bytes.size > 0) {
        Bytes tail = bytes_slice(bytes, HEAD_SIZE, SIZE_MAX);
        const char *end = tail.size ? memchr(tail.data, '\0', tail.size) : NULL;
        if (!end)
            return fail(REASON_INVALID_REQUEST, "The workspace delta is cut short.");
        const uint8_t *head = (const uint8_t *)bytes.data;
        WorkspaceEntry entry = {
            .path = tail.data,
            .size = (int64_t)get_little_endian(head + SIZE_AT, 8),
            .mode = (int64_t)get_little_endian(head + MODE_AT, 2),
        };
        entry.deleted = entry.mode == 0;
        memcpy(entry.content_hash.bytes, head, HASH_SIZE);
        if (entry.deleted && (entry.size || hash_present(entry.content_hash)))
            return fail(REASON_INVALID_REQUEST, "A removal from the workspace has no content.");
        TRY(workspace_entry_check(&entry));
        PUSH(arena, delta, entry);
        bytes = bytes_slice(bytes, (size_t)(end - bytes.data) + 1, SIZE_MAX);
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

Hash workspace_hash(const Workspace *workspace) {
    return workspace_sum_hash(&workspace->sum);
}

size_t workspace_count(const Workspace *workspace) {
    return map_count(workspace->entries);
}

const WorkspaceEntry *workspace_find(const Workspace *workspace, const char *path) {
    return map_get(workspace->entries, bytes_of(path));
}

const Map *workspace_entries(const Workspace *workspace) {
    return workspace->entries;
}

static WorkspaceEntry *entry_copy(const WorkspaceEntry *entry) {
    size_t path_size = strlen(entry->path) + 1;
    WorkspaceEntry *copy = allocate(sizeof *copy + path_size);
    *copy = *entry;
    copy->path = memcpy(copy + 1, entry->path, path_size);
    return copy;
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
    for (size_t i = 0; i < delta.count; i++) {
        const WorkspaceEntry *entry = &delta.items[i];
        Bytes path = bytes_of(entry->path);
        free(entry->deleted ? map_remove(workspace->entries, path)
                            : map_put(workspace->entries, path, entry_copy(entry)));
    }
    workspace->sum = sum;
    return ok();
}
