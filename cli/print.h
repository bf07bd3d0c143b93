/* What commands print. Rows are a table on a terminal, and JSON lines with --json or into a pipe.
 * Whatever text a row or sentence holds, a terminal is given nothing that it would act on. */
#pragma once

#include "cli/command.h"

#define STYLE_BOLD "\033[1m"
#define STYLE_ALARM "\033[1;31m"
#define STYLE_PLAIN "\033[0m"
/* Whether stdout gets tables and indented objects, and not JSON lines. */
bool print_is_for_person(const Cli *cli);
/* Whether this is a terminal whose user has not turned colour off. */
bool print_is_styled(int fd);

/* {"RUN", "/runId"}, ending with {0}. A pointer may list alternatives, the first present winning:
 * "/tool|/op". Hashes are shortened, lists joined, and absent values shown as "-". */
typedef struct {
    const char *heading;
    const char *pointer;
} TableColumn;

/* Rows are held until a flush, so that columns line up; a long table flushes itself. */
typedef struct Table Table;
Table *table_new(Cli *cli, const TableColumn *columns);
void table_add(Table *table, const Json *row); /* keeps nothing of `row` */
void table_flush(Table *table);
/* Flushes; if a person was shown no row at all, says `when_empty` ("No runs.") on stderr. */
void table_finish(Table *table, const char *when_empty);

/* A paged list of the API as one table; see api_each(). */
MUST_USE Result print_list(Cli *cli, const char *path, const char *member, int64_t limit,
                           const TableColumn *columns, const char *when_empty);
/* A command that only shows what one route returns: {"show", "...", SHOWS(view), "ID"}. */
typedef struct {
    const char *path;   /* each %s takes the next argument */
    const char *member; /* that holds the rows; NULL to print the reply whole */
    const TableColumn *columns;
    const char *when_empty;
} View;
/* What its flags may fill. Each that is given goes into the query. */
typedef struct {
    const char *state, *specialist, *search, *ending, *kind, *run, *op, *issued_by;
    int64_t since, until, limit;
    bool history;
} ViewOptions;
MUST_USE Result print_view(Cli *cli);
#define SHOWS(view) .data = &(view), .run = print_view

/* One object: indented on a terminal, else one line. */
void print_object(Cli *cli, const Json *object);

/* What a command did, on stdout: `object` with --json (nothing if it is NULL), else the sentence.
 * A newline is added, and newlines in the sentence are kept. */
void print_outcome(Cli *cli, const Json *object, const char *format, ...) PRINTF(3);
/* A remark or warning, on stderr. */
void print_notice(Cli *cli, const char *format, ...) PRINTF(2);
/* A failure as the frame would print it, for a command that goes on to its next item. Sets the exit code. */
void print_failure(Cli *cli, Result failure);
