#include "cli/proof.h"

#include "cli/api.h"
#include "cli/context.h"
#include "cli/print.h"
#include "lib/ledger/ending.h"

#define REQUEST_SHOWN_MAX 2000
#define OUTPUTS_SHOWN_MAX 10

static Result keys_of_gateway(Cli *cli, PublicKeys *keys) {
    TRY(api_keys(cli, "/v1/ledger", keys));
    print_notice(cli,
                 "Trusting the key that the gateway names; give --trust to check with a copy of your own.");
    return ok();
}

Result ledger_keys(Cli *cli, Texts files, PublicKeys *keys) {
    *keys = (PublicKeys){0};
    if (!files.count) {
        const Context *context = NULL;
        if (failed(context_load(cli, &context)))
            return fail(REASON_USAGE, "give the ledger's public key with --trust FILE");
        if (!context->ledger_key_file)
            return keys_of_gateway(cli, keys);
        PUSH(cli->arena, &files, context_path(cli, context->ledger_key_file));
    }
    return public_keys_load(cli->arena, files, keys);
}

typedef struct {
    Arena *arena;
    Buffer out;
    const char *label; /* of a line that has nothing on it yet */
} Telling;

static void line(Telling *telling, const char *label) {
    telling->label = label;
}

/* Says nothing if the value is absent. Agents write some values, so none may start a line of its own. */
static void say(Telling *telling, const char *before, const Json *value) {
    if (!value || value->type == JSON_NULL)
        return;
    if (telling->label)
        buffer_printf(&telling->out, "%s  %-10s", telling->out.size ? "\n" : "", telling->label);
    telling->label = NULL;
    Bytes text = value->type == JSON_STRING ? value->text : json_compact(telling->arena, value);
    if (bytes_starts_with(text, "sha256:"))
        text = bytes_slice(text, 0, 19);
    buffer_printf(&telling->out, "%s%s", before, text_printable(telling->arena, text));
}

static void say_people(Telling *telling, const Json *people) {
    for (size_t i = 0; i < json_count(people); i++) {
        say(telling, i ? " and " : "by ", json_get(json_at(people, i), "name"));
        say(telling, " as ", json_get(json_at(people, i), "role"));
    }
}

static void tell_asking(Telling *telling, const Json *story, Bytes request) {
    line(telling, "Op");
    say(telling, "", json_get(story, "opId"));
    say(telling, " of run ", json_get(story, "runId"));
    say(telling, " in ", json_get(story, "org"));
    say(telling, ": ", json_get(story, "op"));
    say(telling, " ", json_get(story, "tool"));
    line(telling, "Asked");
    say(telling, "", json_get(story, "requestedAt"));
    say(telling, " by specialist ", json_get(story, "specialist"));
    say(telling, " for ", json_get(story, "onBehalfOf"));
    line(telling, "Keys");
    say(telling, "", json_get(story, "auditKeys"));
    line(telling, "Request");
    say(telling, "",
        json_new_bytes(telling->arena, request.data ? bytes_slice(request, 0, REQUEST_SHOWN_MAX) : request));
    if (request.size > REQUEST_SHOWN_MAX)
        say(telling, "... bytes in all: ", json_new_int(telling->arena, (int64_t)request.size));
    line(telling, "Runner");
    say(telling, "", json_get(story, "runnerHash"));
    say(telling, ", ", json_get(story, "buildName"));
}

static void tell_deciding(Telling *telling, const Json *story) {
    line(telling, "Decided");
    say(telling, "", json_get(story, "decision"));
    say(telling, " by rule ", json_get(story, "ruleId"));
    say(telling, ", under policy ", json_get(story, "policyHash"));
    say(telling, " and manifest ", json_get(story, "manifestHash"));
    line(telling, "Approved");
    say_people(telling, json_get(story, "approvedBy"));
    say(telling, " at ", json_get(story, "approvedAt"));
    const Json *earlier = json_get(story, "clearedWith");
    for (size_t i = 0; i < json_count(earlier); i++) {
        line(telling, "Cleared");
        say_people(telling, json_get(json_at(earlier, i), "approvers"));
        say(telling, ", on seeing the earlier op ", json_get(json_at(earlier, i), "opId"));
    }
    line(telling, "Denied");
    say(telling, "by ", json_find(story, "/deniedBy/name"));
}

static void tell_doing(Telling *telling, const Json *story) {
    line(telling, "Called");
    say(telling, "", json_get(story, "origin"));
    say(telling, ", as defined by ", json_get(story, "toolHash"));
    line(telling, "Program");
    say(telling, "", json_find(story, "/evidence/executableHash"));
    say(telling, " in image ", json_find(story, "/evidence/image"));
    line(telling, "Confined");
    say(telling, "", json_find(story, "/evidence/sandboxBackend"));
    say(telling, ", namespaces ", json_find(story, "/evidence/observed/namespaces"));
    say(telling, ", seccomp ", json_find(story, "/evidence/observed/seccomp"));
    line(telling, "Outcome");
    say(telling, "", json_get(ending_of_record(telling->arena, story), "text"));
    say(telling, ", reason ", json_get(story, "reason"));
    say(telling, ", exit code ", json_get(story, "exitCode"));
    line(telling, "Resolved");
    say(telling, "by ", json_find(story, "/resolution/resolvedBy"));
    say(telling, " at ", json_find(story, "/resolution/resolvedAt"));
    const Json *outputs = json_get(story, "outputs");
    for (size_t i = 0; i < json_count(outputs) && i < OUTPUTS_SHOWN_MAX; i++) {
        const Json *output = json_at(outputs, i), *path = json_get(output, "path");
        line(telling, "Output");
        say(telling, "", path ? path : json_get(output, "kind"));
        say(telling, " ", json_get(output, "contentHash"));
    }
    if (json_count(outputs) > OUTPUTS_SHOWN_MAX)
        say(telling, "; outputs in all: ", json_new_int(telling->arena, (int64_t)json_count(outputs)));
}

const char *story_text(Arena *arena, const Json *story, Bytes request) {
    Telling telling = {arena, buffer_new(BUFFER_ROOMY)};
    tell_asking(&telling, story, request);
    tell_deciding(&telling, story);
    tell_doing(&telling, story);
    return buffer_take(&telling.out, arena).data;
}
