/* An op's outer form: decoding, with advice for the mistakes that agents make, and the request's hash. */
#include "lib/wire/op.h"

#include "lib/wire/canonical.h"

#include <string.h>

const char *const op_status_names[] = {
    "", "ok", "denied", "failed", "timeout", "cancelled", "awaiting_approval", "queued", "running", NULL};

#define EXEC_EXAMPLE "{\"op\":\"exec_argv\",\"args\":{\"argv\":[\"/usr/bin/python3\",\"input/script.py\"]}}"

static const char *const shell_ops[] = {
    "shell",     "sh",          "bash",         "exec",          "command",         "cmd",
    "run",       "system",      "terminal",     "raw_shell",     "exec_shell",      "shell_exec",
    "run_shell", "run_command", "exec_command", "shell_command", "execute_command", NULL};
static const char *const shell_fields[] = {"command", "cmd", "shell", "script", "commandLine", NULL};

static const Shape outer_shape = SHAPE(
    Op, {ENUM_FIELD("op", Op, kind, op_names), .required = true, .help = "What to do."},
    {JSON_FIELD("args", Op, args), .help = "That op's arguments."},
    {TEXT_FIELD("id", Op, id), .help = "Unique in the run. Sending it again returns the stored result."},
    {TEXT_FIELD("runId", Op, run_id), .help = "The run that it belongs to."},
    {TEXT_FIELD("correlationId", Op, correlation_id), .max = 256,
     .help = "Your own id, copied into its events."},
    {TIME_FIELD("createdAt", Op, created_at), .help = "When it was made."});

static bool has_shell_field(const Json *object) {
    for (const char *const *name = shell_fields; *name; name++)
        if (json_get(object, *name))
            return true;
    return false;
}

static bool asks_for_shell(const Json *json, const char *name, OpKind kind) {
    const Json *args = json_get(json, "args");
    if (kind == OP_UNSET)
        return name ? name_index(shell_ops, name) >= 0 : has_shell_field(json);
    return op_spec(kind)->runs_program &&
           (json_type(args) == JSON_STRING || has_shell_field(args) || has_shell_field(json) ||
            json_type(json_get(args, "argv")) == JSON_STRING);
}

static Result unknown_op(Arena *arena, const char *name) {
    Texts known = texts_of(op_names + 1);
    const char *nearest = strlen(name) <= OP_ID_MAX ? texts_nearest(known, name) : NULL;
    if (nearest)
        return fail(REASON_UNKNOWN_OP, "there is no op \"%s\"; did you mean \"%s\"?", name, nearest);
    return fail(REASON_UNKNOWN_OP, "the ops are %s; there is no \"%s\"", texts_join(arena, known, ", "),
                name);
}

/* Mistakes that deserve better advice than a field table can give. */
static Result check_intent(Arena *arena, const Json *json, OpKind kind) {
    const char *name = json_get_text(json, "op");
    if (json_type(json) == JSON_STRING || asks_for_shell(json, name, kind))
        return fail(REASON_RAW_SHELL_UNSUPPORTED,
                    "there is no shell to read a command string; give the "
                    "program's path and each argument apart, as in " EXEC_EXAMPLE);
    if (json_type(json) != JSON_OBJECT)
        return fail(REASON_INVALID_REQUEST, "an op is an object, as in " EXEC_EXAMPLE);
    if (name && kind == OP_UNSET)
        return unknown_op(arena, name);
    if (op_spec(kind)->runs_program && json_get(json_get(json, "args"), "env"))
        return fail(REASON_INVALID_REQUEST, "args.env: unknown field; the manifest alone sets a program's "
                                            "environment, so pass values in argv or stdin");
    return ok();
}

static Result decode_whole(Arena *arena, const Json *json, Op *op) {
    Op outer;
    TRY(shape_decode(arena, &outer_shape, json, &outer));
    if ((outer.id && !op_id_valid(outer.id)) || (outer.run_id && !op_id_valid(outer.run_id)))
        return fail(REASON_INVALID_REQUEST, "%s: must have 1 to %d letters, digits and _ - . :",
                    outer.id && !op_id_valid(outer.id) ? "id" : "runId", OP_ID_MAX);
    Json *args = outer.args ? outer.args : json_new_object(arena);
    TRY(shape_decode_at(arena, op_spec(outer.kind)->args, args, "args", op, NULL));
    op->id = outer.id;
    op->run_id = outer.run_id;
    op->correlation_id = outer.correlation_id;
    op->created_at = outer.created_at;
    op->kind = outer.kind;
    op->args = args;
    return ok();
}

static Op what_can_be_made_out(const Json *json) {
    const char *id = json_get_text(json, "id");
    const char *correlation_id = json_get_text(json, "correlationId");
    int kind = name_index(op_names, json_get_text(json, "op"));
    return (Op){
        .id = op_id_valid(id) ? id : NULL,
        .correlation_id = correlation_id && strlen(correlation_id) <= 256 ? correlation_id : NULL,
        .kind = kind > 0 ? (OpKind)kind : OP_UNSET,
        .args = json_get(json, "args"),
    };
}

Result op_decode(Arena *arena, const Json *json, Op *op) {
    *op = what_can_be_made_out(json);
    TRY(check_intent(arena, json, op->kind));
    Op whole;
    TRY(decode_whole(arena, json, &whole));
    *op = whole;
    return ok();
}

Result op_parse(Arena *arena, Bytes text, Op *op) {
    *op = (Op){0};
    Json *json = NULL;
    TRY(in_context(json_parse(arena, text, &json), OP_FORM));
    return op_decode(arena, json, op);
}

Bytes op_request(Arena *arena, const Op *op) {
    Json *request = json_new_object(arena);
    json_set(request, "args", op->args);
    json_set_text(request, "op", op_names[op->kind]);
    Bytes text = {0};
    ignore(canonical_json(arena, request, NUMBERS_AS_WRITTEN, &text));
    return text;
}

Hash op_request_hash(const Op *op) {
    AUTO_ARENA Arena *arena = arena_new();
    return hash_of(op_request(arena, op));
}

Json *op_schema(Arena *arena) {
    Json *schema = shape_schema(arena, &outer_shape);
    Json *choices = json_set_array(schema, "oneOf");
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++) {
        Json *choice = json_append_object(choices);
        Json *args = shape_schema(arena, op_spec(kind)->args);
        json_set_text(choice, "description", op_spec(kind)->help);
        Json *properties = json_set_object(choice, "properties");
        json_set_text(json_set_object(properties, "op"), "const", op_names[kind]);
        json_set(properties, "args", args);
    }
    return schema;
}

bool op_id_valid(const char *id) {
    return name_is_plain(id, OP_ID_MAX, "_-.:") && id[strspn(id, ".")] != '\0';
}

bool op_reaches_outside(const Op *op) {
    OpNetworkRule rule = op_spec(op->kind)->network;
    return rule == OP_NETWORK_AS_ASKED || op->server ? op->network != NETWORK_OFF : rule != OP_NETWORK_NONE;
}

bool op_reads_file(const Op *op) {
    return (op_spec(op->kind)->workspace == FILES_READ && op->path && !op->path_is_folder) ||
           op->edits.count > 0;
}

bool op_status_final(OpStatus status) {
    return status >= STATUS_OK && status <= STATUS_CANCELLED;
}

Result op_check_session_id(const Op *op) {
    if (!op->session_id || op_id_valid(op->session_id))
        return ok();
    return fail(REASON_INVALID_REQUEST, "sessionId must have 1 to %d letters, digits and _ - . :", OP_ID_MAX);
}

bool op_in_process_session(const Op *op) {
    return op->session_id && (op_spec(op->kind)->workspace == FILES_BY_MODE || op->server);
}
