/* A statement's parameters, chosen by C type: PARAMS(run_id, 3, true, hash, bytes, texts).
 * PostgreSQL infers each one's SQL type from its use; cast where it cannot: unnest($1::text[]). */
#pragma once

#include "lib/wire/hash.h"

typedef struct Param Param;

/* An array, for set-based statements: ParamArray ids = {0}; ARRAY_ADD(arena, &ids, op->id); */
typedef struct {
    Param *items;
    size_t count;
} ParamArray;

struct Param {
    enum { PARAM_NULL, PARAM_TEXT, PARAM_INT, PARAM_BYTES, PARAM_HASH, PARAM_TEXTS, PARAM_ARRAY } kind;
    union {
        const char *text;
        int64_t number;
        Bytes bytes;
        Hash hash;
        Texts texts;
        ParamArray array;
    };
};

typedef struct {
    const Param *items;
    size_t count;
} Params;

Param param_text(const char *text);      /* text; NULL is NULL */
Param param_int(int64_t number);         /* any integer type, or boolean */
Param param_int_or_null(int64_t number); /* 0 is NULL */
Param param_bytes(Bytes bytes);          /* bytea (alone, also text); absent is NULL */
Param param_hash(Hash hash);             /* bytea; absent is NULL */
Param param_texts(Texts texts);          /* text[] */
Param param_array(ParamArray array);     /* an array of what was added */
Param param_reason(Reason reason);       /* its name; REASON_OK is NULL */
Param param_itself(Param param);

// clang-format off
#define PARAM(value) _Generic((value), \
    char *: param_text, const char *: param_text, void *: param_text, \
    bool: param_int, int: param_int, unsigned: param_int, long: param_int, unsigned long: param_int, \
    long long: param_int, Bytes: param_bytes, Hash: param_hash, Texts: param_texts, ParamArray: param_array, \
    Param: param_itself)(value)
// clang-format on

#define ARRAY_ADD(arena, array, value) PUSH(arena, array, PARAM(value))

/* Appends each value to its own array; `arrays` starts zeroed, and ends as the statement's parameters. */
void arrays_add_row(Arena *arena, Param *arrays, Params values);

#define NO_PARAMS ((Params){0})
/* Up to 32 values. They are copied when the statement is queued. */
#define PARAMS(...) ((Params){(const Param[]){PARAMS_MAP(__VA_ARGS__)}, PARAMS_COUNT(__VA_ARGS__)})

#define PARAMS_COUNT(...) (0 PARAMS_EXPAND(PARAMS_EACH(PARAMS_ONE_MORE, __VA_ARGS__)))
#define PARAMS_MAP(...) PARAMS_EXPAND(PARAMS_EACH(PARAMS_ITEM, __VA_ARGS__))
#define PARAMS_ONE_MORE(value) +1 // NOLINT(bugprone-macro-parentheses): a term of the sum above
#define PARAMS_ITEM(value) PARAM(value),
#define PARAMS_EACH(apply, value, ...) apply(value) __VA_OPT__(PARAMS_AGAIN PARAMS_CALL(apply, __VA_ARGS__))
#define PARAMS_AGAIN() PARAMS_EACH
#define PARAMS_CALL ()
#define PARAMS_EXPAND(...) PARAMS_SCAN(PARAMS_SCAN(PARAMS_SCAN(PARAMS_SCAN(PARAMS_SCAN(__VA_ARGS__)))))
#define PARAMS_SCAN(...) \
    PARAMS_SAME(PARAMS_SAME(PARAMS_SAME(PARAMS_SAME(PARAMS_SAME(PARAMS_SAME(__VA_ARGS__))))))
#define PARAMS_SAME(...) __VA_ARGS__
