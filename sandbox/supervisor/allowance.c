#include "sandbox/supervisor/allowance.h"

#include <string.h>

#define BLOCK_BYTES (4 * KIB)

Allowance allowance_new(Slot *slot) {
    Allowance allowance = {slot};
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        allowance.areas[area].limit = (Room){slot->volumes[area].max_bytes, slot->volumes[area].max_files};
    return allowance;
}

void allowance_note_merged(Allowance *allowance, const Room *rooms) {
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        if (slot_programs_change(allowance->slot, area))
            allowance->areas[area].kept = rooms[area];
}

static Room sum(Room left, Room right) {
    return (Room){left.bytes + right.bytes, left.files + right.files};
}

static Result allow(Allowance *allowance, WorkspaceArea area, Room all) {
    Room *allowed = &allowance->areas[area].allowed;
    if (all.bytes == allowed->bytes && all.files == allowed->files)
        return ok();
    *allowed = (Room){0};
    TRY(volume_resize(allowance->slot->host, &allowance->slot->volumes[area], all.bytes, all.files));
    *allowed = all;
    return ok();
}

/* At most: each may also need the folders above it, or leave a whiteout. */
static void add_room_for(const char *path, int64_t size, Room *rooms) {
    Room *room = &rooms[workspace_area(path)];
    room->bytes += size;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
        *room = sum(*room, (Room){2 * BLOCK_BYTES, 2});
}

Result allowance_lift(Allowance *allowance, const Exchange *exchange) {
    Room needed[AREA_TMP] = {0};
    for (size_t i = 0; i < exchange->aside.count; i++)
        add_room_for(exchange->aside.items[i].entry.path, 0, needed);
    for (size_t i = 0; i < exchange->removals.count; i++)
        add_room_for(exchange->removals.items[i].path, 0, needed);
    for (size_t i = 0; i < exchange->additions.count; i++) {
        const WorkspaceEntry *entry = &exchange->additions.items[i];
        add_room_for(entry->path, entry->size, needed);
        Room *kept = &allowance->areas[workspace_area(entry->path)].kept;
        *kept = sum(*kept, (Room){(entry->size + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES, 1});
    }
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++) {
        const Volume *volume = &allowance->slot->volumes[area];
        Room spare = sum(needed[area], allowance->areas[area].limit);
        if (needed[area].files > 0)
            TRY(allow(allowance, area, sum((Room){volume->max_bytes, volume->max_files}, spare)));
    }
    return ok();
}

Result allowance_enforce(Allowance *allowance) {
    for (WorkspaceArea area = AREA_INPUT; area < AREA_TMP; area++)
        TRY(allow(allowance, area, sum(allowance->areas[area].limit, allowance->areas[area].kept)));
    return ok();
}
