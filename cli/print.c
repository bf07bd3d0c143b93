#include "cli/print.h"

#include "cli/api.h"
#include "lib/wire/hash.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

enum { ROWS_HELD_MAX = 500, SHORT_HASH_DIGITS = 12, COLUMN_GAP = 2 };

struct Table {
    Cli *cli;
    const TableColumn *columns;
    size_t column_count;
    size_t *widths;
    size_t row_count;
    Arena *held; /* the cells not yet printed */
    Texts cells;
    bool as_json;
    bool heading_shown;
};

/* The loop ignores SIGPIPE, but `capgate events | head` should end as quietly as any other filter. */
static void output_check(void) {
    if (ferror(stdout) && errno == EPIPE)
        _exit(128 + SIGPIPE);
}

/* JSON escapes the C0 controls only. A terminal also acts on C1 controls and direction overrides. */
static void json_show(FILE *stream, Arena *arena, Bytes text) {
    size_t start = 0;
    for (size_t at = 0, size = 0; at < text.size; at += size ? size : 1) {
        uint32_t code = (unsigned char)text.data[at];
        size = code < 0x7f ? 1 : utf8_decode(bytes_slice(text, at, 4), &code);
        Bytes character = bytes_slice(text, at, size);
        if (code < 0x7f || bytes_is(character, text_printable(arena, character)))
            continue;
        fwrite(text.data + start, 1, at - start, stream);
        if (code > 0xffff)
            fprintf(stream, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
        else
            fprintf(stream, "\\u%04x", code);
        start = at + size;
    }
    fwrite(text.data + start, 1, text.size - start, stream);
}

static void line_show(FILE *stream, const Json *value) {
    AUTO_ARENA Arena *arena = arena_new();
    json_show(stream, arena, json_compact(arena, value));
    fputc('\n', stream);
    output_check();
}

static const char *cell_text(Arena *arena, const Json *value) {
    Hash hash;
    if (hash_parse(json_text(value), &hash))
        return text_format(arena, "%.*s", SHORT_HASH_DIGITS, hash_hex(hash).text);
    if (json_type(value) == JSON_STRING)
        return text_printable(arena, json_bytes(value));
    if (json_type(value) <= JSON_NULL || (json_type(value) == JSON_ARRAY && json_count(value) == 0))
        return "-";
    if (json_type(value) == JSON_BOOL)
        return json_truth(value) ? "yes" : "no";
    if (json_type(value) != JSON_ARRAY)
        return text_printable(arena, json_compact(arena, value));
    Texts members = {0};
    for (size_t i = 0; i < json_count(value); i++)
        PUSH(arena, &members, cell_text(arena, json_at(value, i)));
    return texts_join(arena, members, ",");
}

static const Json *cell_value(Arena *arena, const Json *row, const char *pointers) {
    Bytes rest = bytes_of(pointers);
    for (Bytes pointer; bytes_split(&rest, '|', &pointer);) {
        const Json *value = json_find(row, text_from(arena, pointer));
        if (json_type(value) > JSON_NULL)
            return value;
    }
    return NULL;
}

static size_t display_width(const char *text) {
    size_t width = 0;
    uint32_t code = 0;
    Bytes rest = bytes_of(text);
    for (size_t size; (size = utf8_decode(rest, &code)); rest = bytes_slice(rest, size, SIZE_MAX))
        width += (size_t)utf8proc_charwidth((utf8proc_int32_t)code);
    return width;
}

static void table_release(void *table) {
    arena_free(((Table *)table)->held);
}

Table *table_new(Cli *cli, const TableColumn *columns) {
    Table *table = NEW(cli->arena, Table);
    *table = (Table){.cli = cli, .columns = columns, .held = arena_new()};
    table->as_json = !print_is_for_person(cli);
    arena_defer(cli->arena, table_release, table);
    while (columns[table->column_count].heading)
        table->column_count++;
    table->widths = NEW_ARRAY(cli->arena, size_t, table->column_count);
    for (size_t i = 0; i < table->column_count; i++)
        table->widths[i] = strlen(columns[i].heading);
    return table;
}

void table_add(Table *table, const Json *row) {
    table->row_count++;
    if (table->as_json) {
        line_show(stdout, row);
        return;
    }
    for (size_t i = 0; i < table->column_count; i++) {
        const char *text = cell_text(table->held, cell_value(table->held, row, table->columns[i].pointer));
        size_t width = display_width(text);
        if (width > table->widths[i])
            table->widths[i] = width;
        PUSH(table->held, &table->cells, text);
    }
    if (table->cells.count >= ROWS_HELD_MAX * table->column_count)
        table_flush(table);
}

static void cell_show(const Table *table, size_t column, const char *text) {
    if (column + 1 == table->column_count)
        printf("%s\n", text);
    else
        printf("%s%*s", text, (int)(table->widths[column] + COLUMN_GAP - display_width(text)), "");
}

bool print_is_for_person(const Cli *cli) {
    return !cli->json && (cli->table || isatty(STDOUT_FILENO));
}

bool print_is_styled(int fd) {
    const char *refused = getenv("NO_COLOR");
    return isatty(fd) && !(refused && *refused) && !text_equal(getenv("TERM"), "dumb");
}

static void heading_show(Table *table) {
    bool bold = print_is_styled(STDOUT_FILENO);
    fputs(bold ? STYLE_BOLD : "", stdout);
    for (size_t i = 0; i < table->column_count; i++)
        cell_show(table, i, table->columns[i].heading);
    fputs(bold ? STYLE_PLAIN : "", stdout);
    table->heading_shown = true;
}

void table_flush(Table *table) {
    if (table->cells.count > 0 && !table->heading_shown)
        heading_show(table);
    for (size_t i = 0; table->column_count > 0 && i < table->cells.count; i++)
        cell_show(table, i % table->column_count, table->cells.items[i]);
    arena_free(table->held);
    table->held = arena_new();
    table->cells = (Texts){0};
    fflush(stdout);
    output_check();
}

void table_finish(Table *table, const char *when_empty) {
    table_flush(table);
    if (table->row_count == 0 && !table->as_json && when_empty)
        print_notice(table->cli, "%s", when_empty);
}

static Result row_add(Cli *cli, const Json *row, void *table) {
    (void)cli;
    table_add(table, row);
    return ok();
}

Result print_list(Cli *cli, const char *path, const char *member, int64_t limit, const TableColumn *columns,
                  const char *when_empty) {
    Table *table = table_new(cli, columns);
    Result listed = api_each(cli, path, member, limit, row_add, table);
    table_finish(table, succeeded(listed) ? when_empty : NULL);
    return listed;
}

void print_object(Cli *cli, const Json *object) {
    AUTO_ARENA Arena *arena = arena_new();
    if (print_is_for_person(cli))
        json_show(stdout, arena, json_pretty(arena, object));
    else
        line_show(stdout, object);
    fflush(stdout);
}

__attribute__((format(printf, 2, 0))) static void sentence_show(FILE *stream, const char *format,
                                                                va_list arguments) {
    AUTO_ARENA Arena *arena = arena_new();
    char *sentence = NULL;
    if (vasprintf(&sentence, format, arguments) < 0)
        abort();
    arena_defer(arena, free, sentence);
    for (char *rest = sentence, *line; (line = strsep(&rest, "\n"));)
        fprintf(stream, "%s\n", text_printable(arena, bytes_of(line)));
}

Result print_view(Cli *cli) {
    const View *view = cli->command->data;
    const ViewOptions *given = cli->command->flags ? cli->options : &(ViewOptions){0};
    const char *path = api_path(cli, view->path, cli->words.count > 0 ? cli->words.items[0] : "",
                                cli->words.count > 1 ? cli->words.items[1] : "");
    const char *filters[][2] = {{"state", given->state},
                                {"specialist", given->specialist},
                                {"search", given->search},
                                {"ending", given->ending},
                                {"kind", given->kind},
                                {"runId", given->run},
                                {"opId", given->op},
                                {"issuedBy", given->issued_by},
                                {"history", given->history ? "true" : NULL}};
    for (size_t i = 0; i < COUNT(filters); i++)
        path = api_query(cli, path, filters[i][0], filters[i][1]);
    path = api_query_time(cli, api_query_time(cli, path, "since", given->since), "until", given->until);
    if (view->member)
        return print_list(cli, path, view->member, given->limit, view->columns, view->when_empty);
    Json *object = NULL;
    TRY(api_get(cli, path, &object));
    print_object(cli, object);
    return ok();
}

void print_outcome(Cli *cli, const Json *object, const char *format, ...) {
    if (cli->json && object) {
        line_show(stdout, object);
    } else if (!cli->json) {
        va_list arguments;
        va_start(arguments, format);
        sentence_show(stdout, format, arguments);
        va_end(arguments);
    }
    fflush(stdout);
    output_check();
}

void print_notice(Cli *cli, const char *format, ...) {
    (void)cli;
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    sentence_show(stderr, format, arguments);
    va_end(arguments);
}

void print_failure(Cli *cli, Result failure) {
    cli->exit_code = failure.reason == REASON_USAGE ? EXIT_USAGE : EXIT_REFUSED;
    if (cli->json) {
        Json *problem =
            JSON_OF(cli->arena, {"reason", reason_name(failure.reason)}, {"message", failure.message});
        line_show(stderr, problem);
        return;
    }
    fflush(stdout);
    fputs(print_is_styled(STDERR_FILENO) ? STYLE_ALARM "capgate:" STYLE_PLAIN " " : "capgate: ", stderr);
    if (failure.reason == REASON_USAGE || failure.reason == REASON_INTERNAL)
        print_notice(cli, "%s", failure.message);
    else
        print_notice(cli, "%s (%s)", failure.message, reason_name(failure.reason));
}
