/* Command lines, decoded by a table of flags into a plain struct. The same table prints the help.
 * Both "--name value" and "--name=value" work, flags and words mix, and "--" ends the flags. */
#pragma once

#include "lib/base/buffer.h"

typedef enum {
    FLAG_SWITCH,   /* bool */
    FLAG_TEXT,     /* const char * */
    FLAG_TEXTS,    /* Texts: may be repeated; in a variable, separated by commas */
    FLAG_NUMBER,   /* int64_t, not negative; may end in K, M or G (powers of 1024) */
    FLAG_DURATION, /* int64_t milliseconds, written as 250ms, 90s, 15m, 12h or 30d */
    FLAG_TIME,     /* int64_t milliseconds since the epoch, written in RFC 3339 or as an age such as 15m */
} FlagType;

/* {"listen", FLAG_TEXT, offsetof(Options, listen), "ADDRESS", "Where to listen.", .fallback = "[::1]:0"}
 * A table ends with {0}. */
typedef struct {
    const char *name;
    FlagType type;
    size_t offset;
    const char *placeholder;
    const char *help;
    const char *fallback; /* parsed as if it had been given */
    bool required;
} Flag;

typedef struct {
    const Flag *flags;
    void *options;
    bool from_environment; /* --database-url also reads CAPGATE_DATABASE_URL */
} FlagGroup;

typedef struct {
    Texts words; /* what is not a flag, and everything after "--" */
    bool help;   /* --help or -h was given; nothing else has been checked */
} Arguments;

/* Fails with REASON_USAGE. `line` does not include the program's name. */
MUST_USE Result flags_parse(Arena *arena, Texts line, const FlagGroup *groups, size_t group_count,
                            Arguments *arguments);
void flags_describe(Buffer *help, const Flag *flags);
/* Adds "--name=value" to a command line for another program; nothing if `value` is NULL. */
void flag_add(Arena *arena, Texts *line, const char *name, const char *value);

/* A daemon's whole command line: flags and CAPGATE_* variables. Exits after --help, --version or misuse. */
void flags_parse_daemon(Arena *arena, int argc, char **argv, const char *summary, const Flag *flags,
                        void *options);
