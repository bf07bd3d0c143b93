/* The long members of results, kept whole so that a model that was shown only their ends can read the rest,
 * without running a program again or repeating a vendor's call. They are what the gateway gave this server,
 * so they have been through the rules and the redactor. The oldest make room. Nothing here yields. */
#pragma once

#include "lib/base/map.h"
#include "lib/wire/json.h"

/* Zeroed is empty. */
typedef struct {
    Map *by_name;
    size_t bytes;
} KeptParts;

void parts_keep(KeptParts *parts, const char *op_id, const char *name, Bytes text);
/* {text, size, nextOffset}: what fits `room`, from `offset` on. Fails with not_found. */
MUST_USE Result parts_read(const KeptParts *parts, Arena *arena, const char *op_id, const char *name,
                           int64_t offset, int64_t room, Json **page);
/* For a next build. */
void parts_save(const KeptParts *parts, Json *saved);
void parts_restore(KeptParts *parts, const Json *saved);
void parts_free(KeptParts *parts);
