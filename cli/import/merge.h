/* A three-way merge of an imported file, member by member. The third side is a fingerprint of each member as
 * the last import made it, so a member that differs from its fingerprint is the operator's edit, and stays.
 * Two things never stay: an edit of what identifies the source's tool, and an effect that was relaxed to
 * `read` for a definition that has since changed. Pure. */
#pragma once

#include "lib/wire/json.h"

typedef struct {
    Json *merged;
    Texts changed;     /* members in which it differs from the present file, such as "request.url" */
    Texts conflicts;   /* edits that stay though the source changed that member too */
    bool effect_reset; /* the operator's "read" gave way */
} ImportMerge;

Json *import_fingerprints(Arena *arena, const Json *fresh);
/* Without fingerprints, the source decides what it describes, and the operator's other members stay. */
ImportMerge import_merge(Arena *arena, const Json *present, const Json *fresh, const Json *fingerprints);
