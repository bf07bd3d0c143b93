#include "proxy/tool_files.h"

#include "lib/base/clock.h"
#include "lib/net/http.h"
#include "proxy/parameters.h"

#include <string.h>
#include <strings.h>

typedef struct {
    Arena *arena;
    const TemplateScope *scope;
    const char **pointer;
} FileCheck;

static Result refuse(const FileCheck *check, const char *pointer, const char *message) {
    *check->pointer = pointer;
    return fail(REASON_INVALID_REQUEST, "%s", message);
}

static Result check_template(const FileCheck *check, const char *pointer, const char *template) {
    *check->pointer = pointer;
    return template ? template_check(check->arena, template, check->scope) : ok();
}

/* Files are judged before {call.id} is known. */
static Result check_path(const FileCheck *check, const char *pointer, const char *template) {
    TemplateScope scope = *check->scope;
    scope.call = (Texts){0};
    return check_template(&(FileCheck){check->arena, &scope, check->pointer}, pointer, template);
}

static Result check_styles(const FileCheck *check, const ToolRequest *request) {
    for (size_t i = 0; i < request->styles.count; i++) {
        TextPair style = request->styles.items[i];
        bool used = text_pairs_have(request->query, style.key) || text_pairs_have(request->form, style.key);
        for (size_t j = 0; j < request->cases.count; j++)
            used |= text_pairs_have(request->cases.items[j].query, style.key);
        for (size_t j = 0; j < request->multipart.count; j++)
            used |=
                request->multipart.items[j].value && text_equal(request->multipart.items[j].name, style.key);
        const char *pointer = text_format(check->arena, "/request/styles/%s", style.key);
        if (!used)
            return refuse(check, pointer, "names no entry of query or form, and no value of multipart");
        if (name_index(parameter_style_names, style.value) < 0)
            return refuse(check, pointer, "must be comma, repeat, space, pipe, deepObject or json");
    }
    return ok();
}

static Result check_part(const FileCheck *check, const ToolPart *part, size_t index) {
    Arena *arena = check->arena;
    const char *around = text_format(arena, "/request/multipart/%zu", index);
    if (!part->value == !part->file)
        return refuse(check, around, "give either a value or a file");
    if (!http_header_value_valid(bytes_of(part->name)))
        return refuse(check, text_format(arena, "%s/name", around), "must not hold a line break");
    TRY(check_template(check, text_format(arena, "%s/value", around), part->value));
    TRY(check_path(check, text_format(arena, "%s/file", around), part->file));
    TRY(check_template(check, text_format(arena, "%s/filename", around), part->filename));
    return check_template(check, text_format(arena, "%s/contentType", around), part->content_type);
}

static const char *signed_message(const ToolAuth *auth) {
    return auth->type != AUTH_HMAC ? "" : auth->message ? auth->message : "{call.body}";
}

bool tool_signs_body(const Tool *tool) {
    return strstr(signed_message(&tool->auth), "{call.body}");
}

bool tool_changes_replies(const Tool *tool) {
    return redaction_names_fields(&tool->redact) || tool->redact.patterns || tool->reply.fields.count;
}

/* A signature goes out before the body. A file's hash is known by then, but not its bytes or a form's. */
static Result check_signing(const FileCheck *check, const Tool *tool) {
    const ToolAuth *auth = &tool->auth;
    const char *message = signed_message(auth);
    if (tool->request->body_file && tool_signs_body(tool))
        return refuse(check, "/auth/message",
                      "cannot sign {call.body} of a bodyFile, which is streamed; sign {call.bodySha256}");
    if (tool->request->multipart.count && (auth->type == AUTH_SIGV4 || strstr(message, "{call.body")))
        return refuse(check, "/request/multipart",
                      "is streamed, so auth cannot sign its bytes or their hash");
    return ok();
}

static Result check_sending(const FileCheck *check, const Tool *tool) {
    const ToolRequest *request = tool->request;
    TRY(check_styles(check, request));
    if (!request->body_file && !request->multipart.count)
        return ok();
    const char *pointer = request->body_file ? "/request/bodyFile" : "/request/multipart";
    if (request->body || request->form.count || (request->body_file && request->multipart.count))
        return refuse(check, pointer, "give only one of body, form, bodyFile and multipart");
    if (texts_contain(TEXTS("GET", "HEAD"), request->method))
        return refuse(check, pointer, "does not go with GET or HEAD");
    for (size_t i = 0; request->multipart.count && i < request->headers.count; i++)
        if (strcasecmp(request->headers.items[i].key, "Content-Type") == 0)
            return refuse(check, "/request/headers", "multipart sets Content-Type itself, with its boundary");
    TRY(check_path(check, "/request/bodyFile", request->body_file));
    for (size_t i = 0; i < request->multipart.count; i++)
        TRY(check_part(check, &request->multipart.items[i], i));
    return check_signing(check, tool);
}

Result tool_files_check(Arena *arena, Tool *tool, const TemplateScope *scope, const char **pointer) {
    FileCheck check = {arena, scope, pointer};
    ToolReply *reply = &tool->reply;
    reply->file |= reply->save_as != NULL;
    const char *chosen = reply->save_as ? "/reply/saveAs" : "/reply/file";
    tool->uses_workspace = tool->mcp && tool->mcp->command.count > 0;
    if (!scope)
        return reply->file ? refuse(&check, chosen, "goes with a request") : ok();
    TRY(check_sending(&check, tool));
    bool sends = tool->request->body_file != NULL;
    for (size_t i = 0; i < tool->request->multipart.count; i++)
        sends |= tool->request->multipart.items[i].file != NULL;
    tool->uses_workspace = sends || reply->save_as;
    if ((sends || reply->file) && !json_get(tool->definition, "timeoutMs"))
        tool->timeout_ms = FILE_TOOL_TIMEOUT_DEFAULT_MS;
    if (!reply->file)
        return ok();
    if (tool_changes_replies(tool))
        return refuse(&check, chosen,
                      "keeps the reply's bytes as they are, so it cannot go with redact or reply.fields");
    if (reply->save_as && tool->idempotency_key)
        return refuse(&check, chosen, "does not go with idempotencyKey, since a replay brings no file");
    if (tool->request->paging)
        return refuse(&check, chosen, "does not go with paging");
    return check_path(&check, "/reply/saveAs", reply->save_as);
}
