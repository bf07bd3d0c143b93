/* The table of kinds, put together from the rows in lib/wire/ops/. */
#include "lib/wire/canonical.h"
#include "lib/wire/op.h"

#define OP_KIND(kind, name) extern const OpSpec name##_spec;
#include "lib/wire/ops/kinds.def"
#undef OP_KIND

static const OpSpec *const specs[OP_KIND_COUNT] = {
    [OP_UNSET] = &(const OpSpec){0},
#define OP_KIND(kind, name) [kind] = &name##_spec,
#include "lib/wire/ops/kinds.def"
#undef OP_KIND
};

const char *const op_names[OP_KIND_COUNT + 1] = {
    [OP_UNSET] = "",
#define OP_KIND(kind, name) [kind] = #name,
#include "lib/wire/ops/kinds.def"
#undef OP_KIND
};

static const struct {
    const char *name;
    const char *event_family;
    bool sandboxed;
} handlers[] = {
    [HANDLER_NONE] = {.name = "none"},
    [HANDLER_SHELL] = {.name = "shell", .event_family = "sandbox.exec", .sandboxed = true},
    [HANDLER_PROXY] = {.name = "proxy", .event_family = "tool"},
    [HANDLER_BROWSER] = {.name = "browser", .event_family = "browser", .sandboxed = true},
};

const OpSpec *op_spec(OpKind kind) {
    return specs[kind < OP_KIND_COUNT ? kind : OP_UNSET];
}

bool op_spec_takes(const OpSpec *spec, size_t offset) {
    for (const Field *field = spec->args ? spec->args->fields : NULL; field && field->name; field++)
        if (field->offset == offset)
            return true;
    return false;
}

bool op_is_sandboxed(OpKind kind) {
    return handlers[op_spec(kind)->handler].sandboxed;
}

const char *op_event_family(OpKind kind) {
    return handlers[op_spec(kind)->handler].event_family;
}

Hash op_table_hash(void) {
    static const char *const links[] = {"none", "as-asked", "gateway", "allowed-domains"};
    static const char *const files[] = {"none", "read", "write-one", "by-mode"};
    AUTO_ARENA Arena *arena = arena_new();
    Json *table = json_new_object(arena);
    for (OpKind kind = OP_UNSET + 1; kind < OP_KIND_COUNT; kind++) {
        Json *row = json_set_object(table, op_names[kind]);
        json_set_text(row, "handler", handlers[specs[kind]->handler].name);
        json_set_text(row, "network", links[specs[kind]->network]);
        json_set_text(row, "workspace", files[specs[kind]->workspace]);
        json_set_bool(row, "needsExecutables", specs[kind]->runs_program);
    }
    Hash hash = {0};
    ignore(canonical_hash(table, NUMBERS_AS_WRITTEN, &hash));
    return hash;
}
