#include "lib/ledger/story.h"

#include "lib/ledger/file_list.h"

static bool is_type(const Json *event, const char *type) {
    return text_equal(json_get_text(event, "type"), type);
}

static bool is_of_op(const Json *event, const char *op_id) {
    return text_equal(json_get_text(event, "opId"), op_id);
}

bool story_wants(const Json *event, const char *op_id) {
    if (is_of_op(event, op_id))
        return !is_type(event, "artifact.created") && !is_type(event, "capability.viewed");
    return is_type(event, "run.started") || is_type(event, "runner.selected") ||
           is_type(event, "runner.started") ||
           (is_type(event, "approval.approved") && json_get(event, "clearedRules"));
}

static void take_request(Json *story, const Json *event) {
    json_set_from(story, event,
                  TEXTS("org", "runId", "opId", "parentOpId", "sessionId", "correlationId", "op", "tool",
                        "onBehalfOf", "onBehalfOfVerified", "runnerHash", "manifestHash", "policyHash",
                        "requestHash", "auditKeys"));
    json_set(story, "requestedAt", json_get(event, "time"));
    json_set(story, "runnerId", json_find(event, "/actor/name"));
}

/* An op that was never carried out has no event that states its status. */
static const char *status_of(const Json *event) {
    static const struct {
        const char *type, *status;
    } endings[] = {
        {"capability.denied", "denied"},   {"approval.denied", "denied"},
        {"network.denied", "denied"},      {"path.denied", "denied"},
        {"sandbox.exec.denied", "denied"}, {"capability.cancelled", "cancelled"},
        {"process.timeout", "timeout"},
    };
    for (size_t i = 0; i < COUNT(endings); i++)
        if (is_type(event, endings[i].type))
            return endings[i].status;
    return "failed";
}

static void take_outcome(Json *story, const Json *event) {
    if (!json_get(story, "status"))
        json_set_text(story, "status", status_of(event));
    json_set_from(story, event,
                  TEXTS("decision", "ruleId", "status", "reason", "exitCode", "httpStatus", "isError",
                        "durationMs", "resultHash", "toolHash", "origin", "auditKeys", "evidence", "model",
                        "usage", "mcpServer", "account", "sentFiles"));
    json_set(story, "outputs", json_get(event, "artifacts"));
    json_set(story, "endedAt", json_get(event, "time"));
}

static void take_resolution(Json *story, const Json *event) {
    Json *resolution = json_set_object(story, "resolution");
    json_set(resolution, "outcome", json_get(event, "outcome"));
    json_set(resolution, "resolvedBy", json_find(event, "/actor/name"));
    json_set(resolution, "resolvedAt", json_get(event, "time"));
}

static void take_own(Json *story, const Json *event) {
    if (is_type(event, "capability.requested"))
        take_request(story, event);
    if (is_type(event, "capability.granted") || is_type(event, "approval.requested"))
        json_set_from(story, event, TEXTS("decision", "ruleId", "workspaceHash", "approvalId", "clearedBy"));
    if (is_type(event, "approval.approved")) {
        json_set(story, "approvedBy", json_get(event, "approvers"));
        json_set(story, "approvedAt", json_get(event, "time"));
    }
    /* A later one is of the closing of the session that the op opened. */
    if (is_type(event, FILE_LIST_EVENT) && !json_get(story, "resultHash"))
        json_set_from(story, event, TEXTS("fileList"));
    if (is_type(event, "approval.denied"))
        json_set(story, "deniedBy", json_get(event, "actor"));
    if (json_get(event, "resultHash"))
        take_outcome(story, event);
    if (is_type(event, "admin.op.resolved"))
        take_resolution(story, event);
}

static bool lists_share(const Json *left, const Json *right) {
    for (size_t i = 0; i < json_count(left); i++)
        for (size_t j = 0; j < json_count(right); j++)
            if (json_same(json_at(left, i), json_at(right, j)))
                return true;
    return false;
}

static void take_context(Json *story, const Json *event) {
    if (is_type(event, "run.started"))
        json_set_from(story, event, TEXTS("specialist", "sandboxMode"));
    if (json_same(json_get(event, "runnerHash"), json_get(story, "runnerHash")))
        json_set_from(story, event, TEXTS("buildName", "runnerVersion", "environment"));
    /* Nobody saw this op, but whoever approved an earlier one let its rule's further matches through. */
    if (is_type(event, "approval.approved") &&
        lists_share(json_get(event, "clearedRules"), json_get(story, "clearedBy"))) {
        Json *earlier = json_get(story, "clearedWith");
        Json *approval = json_append_object(earlier ? earlier : json_set_array(story, "clearedWith"));
        json_set_from(approval, event, TEXTS("approvalId", "opId", "approvers", "time"));
    }
}

Json *op_story(Arena *arena, const Json *events, const char *op_id) {
    Json *story = json_new_object(arena);
    for (size_t i = 0; i < json_count(events); i++)
        if (is_of_op(json_at(events, i), op_id))
            take_own(story, json_at(events, i));
    for (size_t i = 0; i < json_count(events); i++)
        if (!is_of_op(json_at(events, i), op_id))
            take_context(story, json_at(events, i));
    return story;
}
