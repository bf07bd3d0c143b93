#include "gateway/ledger/history.h"

#include "lib/ledger/story.h"

#include <stdlib.h>

#define PAGE_EVENTS 1000
#define HISTORY_MAX 20000

static Result keep_if_wanted(Arena *arena, Arena *scratch, StoredEvent stored, const char *op_id, bool own,
                             LedgerItems *lines) {
    Json *event = NULL;
    if (failed(json_parse(scratch, stored.encoded, &event)) || !json_get_text(event, "type"))
        return fail(REASON_LEDGER_INVALID, "the event at position %ld is malformed", stored.position);
    if (!story_wants(event, op_id) || own != text_equal(json_get_text(event, "opId"), op_id))
        return ok();
    if (lines->count == HISTORY_MAX)
        return fail(REASON_TOO_LARGE, "the op has more than %d events; export the ledger instead",
                    HISTORY_MAX);
    AUTO_BUFFER Buffer line = buffer_new(BUFFER_ROOMY);
    event_write(&line, stored.position, stored.encoded);
    PUSH(arena, lines, (LedgerItem){stored.position, bytes_copy(arena, buffer_bytes(&line))});
    return ok();
}

static Result gather(Db *db, Arena *arena, const char *org, EventFilter filter, const char *op_id,
                     LedgerItems *lines) {
    filter.limit = PAGE_EVENTS;
    for (;;) {
        AUTO_ARENA Arena *scratch = arena_new();
        EventPage page;
        TRY(events_read(db, scratch, org, &filter, &page));
        for (size_t i = 0; i < page.count; i++)
            TRY(keep_if_wanted(arena, scratch, page.items[i], op_id, filter.op_id != NULL, lines));
        if (page.count < PAGE_EVENTS)
            return ok();
        filter.after = page.items[page.count - 1].position;
    }
}

static int by_position(const void *left, const void *right) {
    int64_t difference = ((const LedgerItem *)left)->position - ((const LedgerItem *)right)->position;
    return (difference > 0) - (difference < 0);
}

Result op_history(Db *db, Arena *arena, const char *org, const char *run_id, const char *op_id,
                  int64_t through, OpHistory *history) {
    static const char *const context[] = {"run.started", "runner.", "approval.approved"};
    *history = (OpHistory){json_new_array(arena)};
    LedgerItems *lines = &history->lines;
    EventFilter filter = {.before = through ? through + 1 : 0, .run_id = run_id, .op_id = op_id};
    TRY(gather(db, arena, org, filter, op_id, lines));
    if (!lines->count)
        return ok();
    filter = (EventFilter){.before = lines->items[lines->count - 1].position, .run_id = run_id};
    for (size_t i = 0; i < COUNT(context); i++) {
        filter.type = context[i];
        TRY(gather(db, arena, org, filter, op_id, lines));
    }
    qsort(lines->items, lines->count, sizeof(LedgerItem), by_position);
    for (size_t i = 0; i < lines->count; i++) {
        Json *event = NULL;
        TRY(json_parse(arena, lines->items[i].bytes, &event));
        json_append(history->events, event);
    }
    return ok();
}
