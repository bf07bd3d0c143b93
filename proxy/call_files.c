/* The parts of a call that files fill, and the place where its reply is saved. */
#include "lib/wire/path.h"
#include "proxy/call_private.h"
#include "proxy/parameters.h"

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
        if (call->files.count == CALL_FILES_MAX)
            return fail(REASON_TOO_LARGE, "input: one call sends at most %d files", CALL_FILES_MAX);
        PUSH(arena, &call->files, written);
        part.file = call->files.count;
        PUSH(arena, &call->parts, part);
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
    if (call->files.count)
        call_add_default_header(arena, call, "Content-Type", FILE_TYPE);
    Texts names = {0};
    for (size_t i = 0; i < request->multipart.count; i++)
        PUSH(arena, &names, request->multipart.items[i].name);
    for (size_t i = 0; i < request->multipart.count; i++)
        TRY(add_parts(arena, &request->multipart.items[i], names, values, call));
    if (call->tool->reply.file)
        call_add_default_header(arena, call, "Accept", "*/*");
    const char *save_as;
    TRY(fill_label(arena, call->tool->reply.save_as, values, "the path to save as", &save_as));
    return save_as ? in_context(workspace_file_path(arena, save_as, &call->save_as), "input") : ok();
}
