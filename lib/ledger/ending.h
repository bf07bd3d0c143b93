/* How an op ended, as a person would say it. An op's status is `ok` whenever it was carried out, though the
 * vendor may have refused or the program crashed; every page and command shows this instead. Pure. */
#pragma once

#include "lib/wire/op.h"

typedef enum {
    ENDING_UNSET,
    ENDING_DENIED,
    ENDING_FAILED,
    ENDING_UNKNOWN, /* it may have happened, and nobody has said yet */
    ENDING_SUCCEEDED,
    ENDING_CANCELLED,
    ENDING_PENDING,
} EndingKind;
extern const char *const ending_kind_names[];
/* Those up to ENDING_UNKNOWN, which are counted and can be searched for. */
extern const char *const ending_trouble_names[];

/* No program exits so. It stands for an MCP tool's isError. */
enum { EXIT_CODE_TOOL_ERROR = -1 };

typedef struct {
    OpStatus status;
    Reason reason;
    int64_t exit_code;
    int64_t http_status;    /* 0 if nobody answered */
    const char *resolution; /* "happened", "did_not_happen" or NULL */
    bool awaits_worker;
} EndingFacts;

extern const Shape ending_shape;
Json *ending_json(Arena *arena, EndingFacts facts);
/* The same for a story (story.h) or a finishing event; NULL if it has no status. */
Json *ending_of_record(Arena *arena, const Json *record);
