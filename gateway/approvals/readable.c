#include "gateway/approvals/readable.h"

#include "lib/net/form.h"

#include <string.h>

enum { FORM_FIELDS_MAX = 10000 };
/* A longer body that was given as text is shown as text. */
#define PARSED_BODY_MAX ((size_t)MIB)
/* Of what is sent and is not text. A vendor may well read on past a stray byte. */
#define EXCERPT_MAX ((size_t)(4 * KIB))

const char *reading_shorten(Arena *arena, Bytes text, size_t most) {
    size_t size = utf8_whole_prefix(bytes_slice(text, 0, most));
    char *line = text_from(arena, (Bytes){text.data, size});
    for (size_t i = 0; i < size; i++)
        if (line[i] == '\n' || line[i] == '\r' || line[i] == '\0')
            line[i] = ' ';
    return size < text.size ? text_format(arena, "%s…", line) : line;
}

void reading_text(Reading *reading, Json *fields, const char *label, const char *text) {
    outline_value(&reading->outliner, fields, label, json_new_text(reading->outliner.arena, text));
}

void reading_argument(Reading *reading, const char *name, const char *label) {
    outline_value(&reading->outliner, reading->fields, label, json_get(reading->rest, name));
    json_remove(reading->rest, name);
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
        reading_text(reading, part, "File name", field->file_name);
        reading_text(reading, part, "Type", field->type);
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
const char *reading_outgoing(Reading *reading, const Outgoing *outgoing) {
    Arena *arena = reading->outliner.arena;
    const char *query = strchr(outgoing->url, '?'), *address = text_before(arena, outgoing->url, "?");
    show_body(reading, http_header(outgoing->headers, "Content-Type"), outgoing->body);
    FormFields form;
    bool query_shown =
        query && form_parse_query(arena, bytes_of(query + 1), FORM_FIELDS_MAX, &form) && form.count > 0;
    if (query_shown)
        show_form(reading, "Query", form);
    reading_text(reading, reading->fields, "Method", outgoing->method);
    reading_text(reading, reading->fields, "Address", query_shown ? address : outgoing->url);
    Json *headers =
        outgoing->headers.count ? outline_group(&reading->outliner, reading->fields, "Headers") : NULL;
    for (size_t i = 0; i < outgoing->headers.count; i++)
        reading_text(reading, headers, outgoing->headers.items[i].name, outgoing->headers.items[i].value);
    return text_format(arena, "Send a %s request to %s", outgoing->method, address);
}

const char *reading_request(Reading *reading, const Op *op, Bytes body) {
    Outgoing outgoing = {op->method, op->url ? op->url : op->url_path ? op->url_path : "/", .body = body};
    for (size_t i = 0; i < op->headers.count; i++)
        PUSH(reading->outliner.arena, &outgoing.headers,
             (HttpHeader){op->headers.items[i].key, op->headers.items[i].value});
    static const char *const shown[] = {"method", "url", "path", "headers", "body", "bodyBase64"};
    for (size_t i = 0; i < COUNT(shown); i++)
        json_remove(reading->rest, shown[i]);
    return reading_outgoing(reading, &outgoing);
}

Reading reading_begin(Arena *arena, const Op *op) {
    return (Reading){{arena, .room = OUTLINE_VALUES_MAX},
                     json_new_array(arena),
                     json_new_array(arena),
                     op->args ? json_clone_top(arena, op->args) : json_new_object(arena)};
}

Json *reading_finish(Reading *reading, const char *sentence) {
    Arena *arena = reading->outliner.arena;
    Json *readable = json_new_object(arena);
    json_set_text(readable, "sentence", reading_shorten(arena, bytes_of(sentence), READABLE_SENTENCE_MAX));
    json_set(readable, "totals", reading->totals);
    json_set(readable, "fields", reading->fields);
    if (reading->outliner.room < 0 || reading->unfinished)
        json_set_bool(readable, "truncated", true);
    return readable;
}

Json *readable_request(Arena *arena, const Driver *driver, const Op *op, const Tool *tool,
                       const Outgoing *outgoing) {
    Reading reading = reading_begin(arena, op);
    const char *sentence = NULL;
    if (outgoing)
        sentence = reading_outgoing(&reading, outgoing);
    else if (driver->show)
        sentence = driver->show(&reading, op, tool);
    if (!sentence)
        sentence = op_spec(op->kind)->summary(arena, op);
    outline_members(&reading.outliner,
                    outgoing ? outline_group(&reading.outliner, reading.fields, "The agent's step")
                             : reading.fields,
                    reading.rest, NULL);
    return reading_finish(&reading, sentence);
}
