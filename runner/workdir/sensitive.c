#include "runner/workdir/sensitive.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define RECORD_NAME "sensitive.jsonl"

static void pending_free(void *pending) {
    buffer_free(pending);
}

/* Paths are percent-encoded, since the folder's own need not be UTF-8. */
void sensitive_init(Arena *arena, const History *history, Sensitive *sensitive) {
    *sensitive = (Sensitive){history, percent_encode(arena, bytes_of(path_join(arena, history->real, ""))),
                             .paths = map_new_in(arena), .contents = map_new_in(arena),
                             .pending = buffer_new(BUFFER_ROOMY)};
    arena_defer(arena, pending_free, &sensitive->pending);
}

static void record_take(void *context, const Json *record) {
    Sensitive *sensitive = context;
    AUTO_ARENA Arena *arena = arena_new();
    const char *written = json_get_text(record, "path");
    Bytes path;
    Hash content;
    if (!written || !text_starts_with(written, sensitive->prefix) ||
        !percent_decode(arena, bytes_of(written + strlen(sensitive->prefix)), &path))
        return;
    if (json_truth(json_get(record, "gone")))
        map_remove(sensitive->paths, path);
    else
        map_put(sensitive->paths, path, sensitive);
    if (hash_parse(json_get_text(record, "contentHash"), &content) &&
        !hash_equal(content, hash_of(BYTES(""))))
        map_put(sensitive->contents, hash_bytes(&content), sensitive);
}

Result sensitive_refresh(Sensitive *sensitive) {
    AUTO_ARENA Arena *arena = arena_new();
    const char *path = path_join(arena, sensitive->history->base, RECORD_NAME);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? ok() : fail_errno("%s", path);
    return in_context(records_read(fd, &sensitive->offset, record_take, sensitive), "%s", path);
}

bool sensitive_has(const Sensitive *sensitive, const char *path, Hash content) {
    return map_get(sensitive->paths, bytes_of(path)) || map_get(sensitive->contents, hash_bytes(&content));
}

static Json *record_new(Arena *arena, const Sensitive *sensitive, const char *path) {
    Json *record = json_new_object(arena);
    json_set_text(record, "path",
                  text_format(arena, "%s%s", sensitive->prefix, percent_encode(arena, bytes_of(path))));
    return record;
}

void sensitive_mark(Sensitive *sensitive, const char *path, Hash content) {
    if (map_get(sensitive->paths, bytes_of(path)) &&
        (!hash_present(content) || map_get(sensitive->contents, hash_bytes(&content))))
        return;
    AUTO_ARENA Arena *arena = arena_new();
    Json *record = record_new(arena, sensitive, path);
    json_set_hash(record, "contentHash", content);
    records_add(&sensitive->pending, record);
}

void sensitive_unmark(Sensitive *sensitive, const char *path) {
    if (!map_get(sensitive->paths, bytes_of(path)))
        return;
    AUTO_ARENA Arena *arena = arena_new();
    Json *record = record_new(arena, sensitive, path);
    json_set_bool(record, "gone", true);
    records_add(&sensitive->pending, record);
}

Result sensitive_save(Sensitive *sensitive) {
    if (sensitive->pending.size == 0)
        return ok();
    AUTO_ARENA Arena *arena = arena_new();
    const char *path = path_join(arena, sensitive->history->base, RECORD_NAME);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno("%s", path);
    TRY(in_context(records_append(fd, &sensitive->pending), "%s", path));
    return fdatasync(fd) < 0 ? fail_errno("%s", path) : sensitive_refresh(sensitive);
}
