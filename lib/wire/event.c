#include "lib/wire/event.h"

#include "lib/base/clock.h"
#include "lib/wire/canonical.h"

static void set_optional(Json *object, const char *key, OptionalInt number) {
    if (number.present)
        json_set_int(object, key, number.value);
}

static void set_provenance(Json *object, const Event *event) {
    json_set_text(object, "runId", event->run_id);
    json_set_text(object, "opId", event->op_id);
    json_set_text(object, "correlationId", event->correlation_id);
    json_set_hash(object, "runnerHash", event->runner_hash);
    json_set_hash(object, "policyHash", event->policy_hash);
    json_set_hash(object, "manifestHash", event->manifest_hash);
    json_set_hash(object, "requestHash", event->request_hash);
    json_set_text(object, "onBehalfOf", event->on_behalf_of);
    if (event->on_behalf_of_verified)
        json_set_bool(object, "onBehalfOfVerified", true);
    json_set_text(object, "op", event->op);
    json_set_text(object, "tool", event->tool);
    if (event->actor.name || event->actor.role) {
        Json *actor = json_set_object(object, "actor");
        json_set_text(actor, "name", event->actor.name);
        json_set_text(actor, "role", event->actor.role);
    }
}

static void set_outcome(Json *object, const Event *event) {
    json_set_text(object, "ruleId", event->rule_id);
    json_set_text(object, "decision", event->decision);
    json_set_text(object, "reason", event_reason(event));
    json_set_hash(object, "resultHash", event->result_hash);
    set_optional(object, "durationMs", event->duration_ms);
    set_optional(object, "exitCode", event->exit_code);
    json_set(object, "artifacts", event->artifacts);
    json_set(object, "evidence", event->evidence);
}

const char *event_reason(const Event *event) {
    return event->reason == REASON_UNSET || event->reason == REASON_OK ? NULL : reason_name(event->reason);
}

Bytes event_encode(Arena *arena, const char *org, const Event *event) {
    AUTO_ARENA Arena *scratch = arena_new(); /* a batch's arena lasts as long as its slowest op */
    Json *object = json_new_object(scratch);
    /* Details go first, so that none of them can stand in for a field of the event's own. */
    for (size_t i = 0; json_type(event->details) == JSON_OBJECT && i < event->details->count; i++)
        if (!bytes_is(event->details->items[i].key, "position"))
            json_add_member(object, event->details->items[i].key, event->details->items[i].value);
    json_set_text(object, "type", event->type);
    json_set_text(object, "org", org);
    json_set_time(object, "time", event->time ? event->time : wall_ms());
    set_provenance(object, event);
    set_outcome(object, event);
    Bytes encoded = {0};
    ignore(canonical_json(arena, object, NUMBERS_AS_WRITTEN, &encoded)); /* this form cannot fail */
    return encoded;
}

void event_write(Buffer *out, int64_t position, Bytes encoded) {
    buffer_printf(out, "{\"position\":%ld,", position);
    buffer_append(out, bytes_slice(encoded, 1, encoded.size));
}
