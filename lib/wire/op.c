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

static const Field outer_fields[] = {
    {ENUM_FIELD("op", Op, kind, op_names), .required = true, .help = "What to do."},
    {JSON_FIELD("args", Op, args), .help = "That op's arguments."},
    {TEXT_FIELD("id", Op, id), .help = "Unique in the run. Sending it again returns the stored result."},
    {TEXT_FIELD("runId", Op, run_id), .help = "The run that it belongs to."},
    {TEXT_FIELD("correlationId", Op, correlation_id), .max = 256,
     .help = "Your own id, copied into its events."},
    {TIME_FIELD("createdAt", Op, created_at), .help = "When it was made."},
    {0},
};
static const Shape outer_shape = {.size = sizeof(Op), .fields = outer_fields};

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
    return kind == OP_EXEC_ARGV &&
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
    if (kind == OP_EXEC_ARGV && json_get(json_get(json, "args"), "env"))
        return fail(REASON_INVALID_REQUEST, "args.env: unknown field; the manifest alone sets a program's "
                                            "environment, so pass values in argv or stdin");
    return ok();
}

static Result decode_whole(Arena *arena, const Json *json, Op *op) {
    TRY(shape_decode(arena, &outer_shape, json, op));
    if ((op->id && !op_id_valid(op->id)) || (op->run_id && !op_id_valid(op->run_id)))
        return fail(REASON_INVALID_REQUEST, "%s: must have 1 to %d letters, digits and _ - . :",
                    op->id && !op_id_valid(op->id) ? "id" : "runId", OP_ID_MAX);
    if (!op->args)
        op->args = json_new_object(arena);
    /* The members of the union all start at the same address. */
    return shape_decode_at(arena, op_spec(op->kind)->args, op->args, "args", &op->read, NULL);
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
    json_set_text(request, "op", op_spec(op->kind)->name);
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
    for (OpKind kind = OP_ARTIFACT_READ; kind < OP_KIND_COUNT; kind++) {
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

const char *op_tool_name(const Op *op) {
    if (op->kind == OP_TOOL_CALL)
        return op->tool.tool;
    return op->kind == OP_HTTP_REQUEST ? op->http.profile : NULL;
}

Op op_at_path(Op op, const char *path) {
    if (op.kind == OP_ARTIFACT_READ)
        op.read.path = path;
    else if (op.kind == OP_ARTIFACT_WRITE)
        op.write.path = path;
    else if (op.kind == OP_ARTIFACT_LIST)
        op.list.path = path;
    return op;
}

const char *op_path(const Op *op) {
    switch (op->kind) {
    case OP_ARTIFACT_READ:
        return op->read.path;
    case OP_ARTIFACT_WRITE:
        return op->write.path;
    case OP_ARTIFACT_LIST:
        return op->list.path;
    default:
        return NULL;
    }
}

bool op_status_final(OpStatus status) {
    return status >= STATUS_OK && status <= STATUS_CANCELLED;
}
