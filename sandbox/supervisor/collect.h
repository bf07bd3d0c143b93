/* Collection: finding what an op changed in a volume, and packing it. It reads what hostile code wrote, so it
 * runs in a child task, as the sandbox's user, once every process of the sandbox has ended or is frozen. It
 * visits only what was written, reads a link as text, and opens only regular files and folders. */
#pragma once

#include "lib/wire/report.h"
#include "lib/wire/view.h"
#include "sandbox/supervisor/stat_cache.h"
#include "sandbox/supervisor/volume.h"

typedef enum { OMITTED_TARGET, OMITTED_SPECIAL, OMITTED_NAME, OMITTED_SIZE, OMITTED_HOME } OmissionKind;

/* What could not be kept. Of a fixed size, so that the supervisor has nothing to parse. */
typedef struct {
    uint32_t count;
    struct {
        uint32_t kind;
        char path[256];
    } items[VIOLATIONS_MAX];
} Omissions;

typedef struct {
    int64_t bytes;
    int64_t files;
} Room;

/* For a volume that is collected again and again, whose lower layer therefore differs from `before`. */
typedef struct {
    StatCache *cache;
    const Map *written; /* the paths of `before` that may be in the upper layer, and vanish without a trace */
    bool last;          /* so what is past the limits is left out, and costs nothing else */
    Texts strays;       /* is given every path that was omitted */
    Room room;          /* is given what the upper layer's entries take up */
} Recollection;

typedef struct {
    const Workspace *before; /* NULL for the empty one */
    int pack;                /* -1 to only find the changes */
    Recollection *again;     /* a session's; otherwise NULL */
    WorkspaceView view;      /* what lies outside it is omitted */
    bool only_home;          /* all else in the volume is read-only, and so is no change */
    Texts only_folders;      /* if there are any, nothing outside them is a change */
    bool salvages;           /* takes only files with new content, and leaves out those past the limits */
    WorkspaceDelta changes;
    Omissions omissions;
    bool overflowed; /* it failed because a volume held more than it allows */
} Collection;

/* Adds to it. Fails with quota_exceeded if holes or hard links hid more than the volume allows. */
MUST_USE Result collect_volume(Arena *arena, const Volume *volume, const char *area, Collection *collection);
