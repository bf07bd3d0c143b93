/* The parts of a call that files fill, and the place where its reply is saved. */
#include "lib/base/clock.h"
#include "lib/wire/path.h"
#include "lib/wire/reply.h"
#include "lib/wire/view.h"
#include "proxy/call_private.h"
#include "proxy/parameters.h"
#include "proxy/tool_files.h"

#include <string.h>

#define FILE_TYPE "application/octet-stream"

/* *text is NULL if the template is, or if it has no value. */
static Result fill_label(Arena *arena, const char *template, const TemplateValues *values, const char *what,
                         const char **text) {
    Bytes filled = {0};
    if (template)
        TRY(template_fill(arena, template, TEMPLATE_TEXT, values, &filled));
    if (filled.data && (filled.size == 0 || filled.size > 1024 || !http_header_value_valid(filled)))
        return fail(REASON_INVALID_REQUEST,
                    "input: %s must have 1 to 1024 bytes, and no line break or control character", what);
    *text = filled.data;
    return ok();
}

bool call_file_is_artifact(const char *file) {
    return text_starts_with(file, "art_") && name_is_plain(file, OP_ID_MAX, "_");
}

static Result shared_path(Arena *arena, const char *written, const char **path) {
    TRY(workspace_file_path(arena, written, path));
    return path_check_shared(*path);
}

static Result add_file(Arena *arena, const char *written, CallPart part, Call *call) {
    if (call->files.count == CALL_FILES_MAX)
        return fail(REASON_TOO_LARGE, "One call sends at most %d files.", CALL_FILES_MAX);
    const char *file = written;
    if (!call_file_is_artifact(written))
        TRY(shared_path(arena, written, &file));
    PUSH(arena, &call->files, file);
    part.file = call->files.count;
    PUSH(arena, &call->parts, part);
    if (!part.name)
        call_add_default_header(arena, call, "Content-Type", FILE_TYPE);
    return ok();
}

/* One file, or each of a list. */
static Result add_files(Arena *arena, const char *template, const TemplateValues *values, CallPart part,
                        Call *call) {
    Json *named;
    TRY(template_fill_json(arena, json_new_text(arena, template), values, &named));
    bool several = part.name && json_type(named) == JSON_ARRAY;
    for (size_t i = 0; i < (several ? named->count : json_type(named) > JSON_NULL); i++) {
        const char *written = json_text(several ? json_at(named, i) : named);
        if (!written || !*written || strlen(written) > WORKSPACE_PATH_MAX)
            return fail(REASON_INVALID_REQUEST,
                        "input: %s must be a path in the workspace, such as output/report.pdf, or an "
                        "artifact's id",
                        template);
        TRY(add_file(arena, written, part, call));
    }
    return ok();
}

static Result add_parts(Arena *arena, const ToolPart *given, Texts names, const TemplateValues *values,
                        Call *call) {
    CallPart part = {.name = given->name};
    TRY(fill_label(arena, given->filename, values, "a file's name", &part.file_name));
    TRY(fill_label(arena, given->content_type, values, "a content type", &part.content_type));
    if (given->file)
        return add_files(arena, given->file, values, part, call);
    Parameters fields = {0};
    TRY(parameters_fill(arena, call->tool, (TextPair){given->name, given->value}, names, true, values,
                        &fields));
    for (size_t i = 0; i < fields.count; i++) {
        Parameter field = fields.items[i];
        if (!http_header_value_valid(bytes_of(field.name)))
            return fail(REASON_INVALID_REQUEST, "input: a name in %s holds a line break or control character",
                        given->name);
        if (call->parts.count >= CALL_PARTS_MAX)
            return fail(REASON_TOO_LARGE, "input: a multipart form has at most %d parts", CALL_PARTS_MAX);
        const char *type = part.content_type ? part.content_type : field.json ? "application/json" : NULL;
        PUSH(arena, &call->parts,
             (CallPart){field.name, field.value, .file_name = part.file_name, .content_type = type});
    }
    return ok();
}

Result call_fill_files(Arena *arena, const TemplateValues *values, Call *call) {
    const ToolRequest *request = call->tool->request;
    if (request->body_file)
        TRY(add_files(arena, request->body_file, values, (CallPart){0}, call));
    Texts names = {0};
    for (size_t i = 0; i < request->multipart.count; i++)
        PUSH(arena, &names, request->multipart.items[i].name);
    for (size_t i = 0; i < request->multipart.count; i++)
        TRY(add_parts(arena, &request->multipart.items[i], names, values, call));
    call->keeps_file = call->tool->reply.file;
    if (call->keeps_file)
        call_add_default_header(arena, call, "Accept", "*/*");
    const char *save_as = NULL;
    TRY(fill_label(arena, call->tool->reply.save_as, values, "the path to save as", &save_as));
    return save_as ? shared_path(arena, save_as, &call->save_as) : ok();
}

Result call_take_files(Arena *arena, const Op *op, Call *call) {
    const Tool *tool = call->tool;
    if ((op->body_file || op->save_as) && tool->effect == TOOL_MODEL)
        return fail(REASON_INVALID_REQUEST, "A model profile takes neither bodyFile nor saveAs.");
    /* These count as reads, which rules let pass unseen. */
    if (op->body_file && texts_contain(TEXTS("GET", "HEAD", "OPTIONS"), op->method))
        return fail(REASON_INVALID_REQUEST,
                    "bodyFile: does not go with GET, HEAD or OPTIONS; give a method such as POST");
    if ((op->body_file || op->save_as) && !json_get(tool->definition, "timeoutMs")) {
        Tool *patient = NEW(arena, Tool);
        *patient = *tool;
        patient->timeout_ms = FILE_TOOL_TIMEOUT_DEFAULT_MS;
        call->tool = patient;
    }
    if (op->body_file && tool_signs_body(tool))
        return fail(REASON_INVALID_REQUEST,
                    "bodyFile: %s signs the body's bytes, so it cannot stream a file.", tool->name);
    if (op->body_file)
        TRY(add_file(arena, op->body_file, (CallPart){0}, call));
    call->keeps_file = op->save_as != NULL;
    if (op->save_as && tool_changes_replies(tool))
        return fail(REASON_TOOL_NOT_ALLOWED,
                    "saveAs: %s redacts its replies, which cannot be done to a file.", tool->name);
    return op->save_as ? shared_path(arena, op->save_as, &call->save_as) : ok();
}

typedef struct {
    CallPart part;
    const char *file;
    FileContent content;
    bool found;
} ShownPart;

const Shape call_part_shape = REPLY(
    "CallPart", ShownPart, IF_SET(TEXT, "name", CallPart, name), IF_SET(BYTES, "value", CallPart, value),
    IF_SET(TEXT, "file", ShownPart, file), IF_SET(TEXT, "filename", CallPart, file_name),
    IF_SET(TEXT, "contentType", CallPart, content_type), WHEN(found, INT, "size", ShownPart, content.size),
    IF_SET(HASH, "contentHash", ShownPart, content.hash));

Json *call_parts_encode(Arena *arena, const Call *call, const FileContent *contents) {
    Json *parts = call->parts.count ? json_new_array(arena) : NULL;
    for (size_t i = 0; i < call->parts.count; i++) {
        ShownPart shown = {call->parts.items[i]};
        size_t file = shown.part.file;
        shown.file = file ? call->files.items[file - 1] : NULL;
        shown.found = file && contents;
        if (shown.found)
            shown.content = contents[file - 1];
        if (shown.part.name && !shown.part.file_name)
            shown.part.file_name = shown.content.name;
        json_append(parts, shape_encode(arena, &call_part_shape, &shown));
    }
    return parts;
}
