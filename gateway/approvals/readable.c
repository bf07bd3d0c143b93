#include "gateway/approvals/readable.h"

#include "gateway/approvals/outline.h"
#include "lib/net/form.h"
#include "proxy/template.h"

#include <string.h>

enum { SENTENCE_MAX = 240, GIST_FIELDS = 3, GIST_VALUE_MAX = 40, FORM_FIELDS_MAX = 10000 };
/* A longer body that was given as text is shown as text. */
#define PARSED_BODY_MAX ((size_t)MIB)
/* Of what is sent and is not text. A vendor may well read on past a stray byte. */
#define EXCERPT_MAX ((size_t)(4 * KIB))
/* The memory that a tool's defaults may take. More of them would not fit an outline. */
#define DEFAULTS_MAX ((size_t)(8 * MIB))

typedef struct {
    Outliner outliner;
    Json *totals;
    Json *fields;
    Json *rest;      /* the op's arguments that are not shown yet */
    bool unfinished; /* some defaults are missing */
} Reading;

/* On one line, and cut short if it is long. */
static const char *shortened(Arena *arena, Bytes text, size_t most) {
    size_t size = utf8_whole_prefix(bytes_slice(text, 0, most));
    char *line = text_from(arena, (Bytes){text.data, size});
    for (size_t i = 0; i < size; i++)
        if (line[i] == '\n' || line[i] == '\r' || line[i] == '\0')
            line[i] = ' ';
    return size < text.size ? text_format(arena, "%s…", line) : line;
}

static void show_text(Reading *reading, Json *fields, const char *label, const char *text) {
    outline_value(&reading->outliner, fields, label, json_new_text(reading->outliner.arena, text));
}

static void show_argument(Reading *reading, const char *name, const char *label) {
    outline_value(&reading->outliner, reading->fields, label, json_get(reading->rest, name));
    json_remove(reading->rest, name);
}

/* For a tool without a sentence of its own: its name, and the first few short values. */
static const char *tool_gist(Arena *arena, const char *name, const Json *fields) {
    Texts parts = {0};
    for (size_t i = 0; i < json_count(fields) && parts.count < GIST_FIELDS; i++) {
        const Json *field = json_at(fields, i), *value = json_get(field, "value");
        if (value)
            PUSH(arena, &parts,
                 text_format(arena, "%s %s",
                             shortened(arena, json_bytes(json_get(field, "label")), GIST_VALUE_MAX),
                             shortened(arena, json_bytes(value), GIST_VALUE_MAX)));
    }
    return text_format(arena, "%s%s%s", name_in_words(arena, name), parts.count ? ": " : "",
                       texts_join(arena, parts, ", "));
}

static const char *read_tool_call(Reading *reading, const Op *args, const Tool *tool) {
    Arena *arena = reading->outliner.arena;
    const Display *display = tool ? &tool->display : &(Display){0};
    /* Defaults are sent too, so they are shown. */
    size_t arena_max = arena_size(arena) + DEFAULTS_MAX;
    const Json *input =
        tool && tool->schema ? schema_complete(arena, tool->schema, args->body, arena_max) : args->body;
    reading->unfinished = arena_size(arena) > arena_max;
    for (size_t i = 0; i < display->totals.count; i++) {
        const char *sum = reading->unfinished ? NULL : display_total(arena, &display->totals.items[i], input);
        show_text(reading, reading->totals, display->totals.items[i].label,
                  sum ? sum : "(cannot be added up)");
    }
    reading->outliner.display = display;
    outline_members(&reading->outliner, reading->fields, input, tool ? tool->input : NULL);
    reading->outliner.display = NULL;
    const char *gist = tool_gist(arena, args->tool, reading->fields);
    json_remove(reading->rest, "input");
    show_argument(reading, "tool", "Tool");
    Bytes sentence = {0};
    if (tool && display->sentence)
        ignore(template_fill(arena, display->sentence, TEMPLATE_TEXT,
                             &(TemplateValues){.input = input, .vars = tool->vars}, &sentence));
    return sentence.data ? shortened(arena, sentence, (size_t)2 * SENTENCE_MAX) : gist;
}

static const char *in_quotes(Arena *arena, Bytes text) {
    return json_compact(arena, json_new_text(arena, shortened(arena, text, SENTENCE_MAX))).data;
}

static const char *read_exec(Reading *reading, const Op *args) {
    Arena *arena = reading->outliner.arena;
    const char *slash = strrchr(args->argv.items[0], '/');
    const char *sentence = text_format(arena, "Run %s", slash ? slash + 1 : args->argv.items[0]);
    show_text(reading, reading->fields, "Program", args->argv.items[0]);
    for (size_t i = 1; i < args->argv.count; i++) {
        const char *word = args->argv.items[i];
        show_text(reading, reading->fields, text_format(arena, "Argument %zu", i), word);
        if (strlen(sentence) <= SENTENCE_MAX)
            sentence = text_format(
                arena, "%s %s", sentence,
                name_is_plain(word, SIZE_MAX, "_@%+=:,./-") ? word : in_quotes(arena, bytes_of(word)));
    }
    if (args->input.size > 0)
        sentence = text_format(arena, "%s with input %s", sentence, in_quotes(arena, args->input));
    json_remove(reading->rest, "argv");
    show_argument(reading, "stdin", "Standard input");
    show_argument(reading, "cwd", "Working folder");
    return sentence;
}

static const char *read_write(Reading *reading, const Op *args) {
    Arena *arena = reading->outliner.arena;
    show_argument(reading, "path", "File");
    show_argument(reading, "contentRef", "Copied from");
    if (!args->content.data)
        return text_format(arena, "Copy an earlier file to %s", args->path);
    outline_bytes(&reading->outliner, reading->fields, "Content", args->content, 0);
    json_remove(reading->rest, "content");
    json_remove(reading->rest, "contentBase64");
    return text_format(arena, "Write %zu byte%s to %s", args->content.size,
                       args->content.size == 1 ? "" : "s", args->path);
}

static void show_form(Reading *reading, const char *label, FormFields form) {
    Outliner *outliner = &reading->outliner;
    Json *fields = outline_group(outliner, reading->fields, label);
    for (const FormField *field = form.items; field < form.items + form.count; field++) {
        if (!field->file_name && !field->type) {
            outline_bytes(outliner, fields, field->name, field->value, EXCERPT_MAX);
            continue;
        }
        Json *part = outline_group(outliner, fields, field->name);
        show_text(reading, part, "File name", field->file_name);
        show_text(reading, part, "Type", field->type);
        if (field->file_name && *field->file_name) /* servers take a part with an empty one for a field */
            outline_fingerprint(outliner, part, field->value);
        else
            outline_bytes(outliner, part, "Content", field->value, EXCERPT_MAX);
    }
}

static void show_body(Reading *reading, const char *content_type, Bytes body) {
    Arena *arena = reading->outliner.arena;
    FormFields form;
    Json *json = NULL;
    if (form_parse(arena, content_type, body, FORM_FIELDS_MAX, &form) && form.count > 0)
        show_form(reading, "Form", form);
    else if (http_media_type_is_json(content_type) && body.size <= PARSED_BODY_MAX &&
             succeeded(json_parse(arena, body, &json)))
        outline_value(&reading->outliner, reading->fields, "Body", json);
    else if (body.size > 0)
        outline_bytes(&reading->outliner, reading->fields, "Body", body, EXCERPT_MAX);
}

/* What is sent comes before where it goes, which the sentence has said already. */
static const char *read_outgoing(Reading *reading, const Outgoing *outgoing) {
    Arena *arena = reading->outliner.arena;
    const char *query = strchr(outgoing->url, '?'), *address = text_before(arena, outgoing->url, "?");
    show_body(reading, http_header(outgoing->headers, "Content-Type"), outgoing->body);
    FormFields form;
    bool query_shown =
        query && form_parse_query(arena, bytes_of(query + 1), FORM_FIELDS_MAX, &form) && form.count > 0;
    if (query_shown)
        show_form(reading, "Query", form);
    show_text(reading, reading->fields, "Method", outgoing->method);
    show_text(reading, reading->fields, "Address", query_shown ? address : outgoing->url);
    Json *headers =
        outgoing->headers.count ? outline_group(&reading->outliner, reading->fields, "Headers") : NULL;
    for (size_t i = 0; i < outgoing->headers.count; i++)
        show_text(reading, headers, outgoing->headers.items[i].name, outgoing->headers.items[i].value);
    return text_format(arena, "Send a %s request to %s", outgoing->method, address);
}

static const char *read_http(Reading *reading, const Op *args) {
    Arena *arena = reading->outliner.arena;
    if (args->reference)
        return text_format(arena, "Send a request from a file to %s", args->url ? args->url : args->tool);
    Outgoing outgoing = {args->method,
                         args->url        ? args->url
                         : args->url_path ? args->url_path
                                          : "/",
                         .body = json_bytes(args->body)};
    for (size_t i = 0; i < args->headers.count; i++)
        PUSH(arena, &outgoing.headers,
             (HttpHeader){args->headers.items[i].key, args->headers.items[i].value});
    if (!outgoing.body.data)
        outline_value(&reading->outliner, reading->fields, "Body", args->body);
    static const char *const shown[] = {"method", "url", "path", "headers", "body", "bodyBase64"};
    for (size_t i = 0; i < COUNT(shown); i++)
        json_remove(reading->rest, shown[i]);
    const char *sentence = read_outgoing(reading, &outgoing);
    return args->tool ? text_format(arena, "%s at %s", sentence, args->tool) : sentence;
}

static const char *read_op(Reading *reading, const Op *op, const Tool *tool) {
    Arena *arena = reading->outliner.arena;
    switch (op->kind) {
    case OP_TOOL_CALL:
        return read_tool_call(reading, op, tool);
    case OP_EXEC_ARGV:
        return read_exec(reading, op);
    case OP_HTTP_REQUEST:
        return read_http(reading, op);
    case OP_ARTIFACT_WRITE:
        return read_write(reading, op);
    case OP_ARTIFACT_READ:
        return text_format(arena, "Read %s", op->path);
    case OP_ARTIFACT_LIST:
        return text_format(arena, "List the files in %s", *op->path ? op->path : "the workspace");
    default: {
        const char *target = op->url ? op->url : op->selector;
        return text_format(arena, "In the browser, %s%s%s", browser_action_names[op->action],
                           target ? " " : "", target ? target : "");
    }
    }
}

Json *readable_request(Arena *arena, const Op *op, const Tool *tool, const Outgoing *outgoing) {
    Reading reading = {{arena, .room = OUTLINE_VALUES_MAX},
                       json_new_array(arena),
                       json_new_array(arena),
                       op->args ? json_clone_top(arena, op->args) : json_new_object(arena)};
    const char *sentence = outgoing ? read_outgoing(&reading, outgoing) : read_op(&reading, op, tool);
    outline_members(&reading.outliner,
                    outgoing ? outline_group(&reading.outliner, reading.fields, "The agent's step")
                             : reading.fields,
                    reading.rest, NULL);
    Json *readable = json_new_object(arena);
    json_set_text(readable, "sentence", shortened(arena, bytes_of(sentence), SENTENCE_MAX));
    json_set(readable, "totals", reading.totals);
    json_set(readable, "fields", reading.fields);
    if (reading.outliner.room < 0 || reading.unfinished)
        json_set_bool(readable, "truncated", true);
    return readable;
}
