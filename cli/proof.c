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
        const CliContext *context = NULL;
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
} StoryWriter;

static void line(StoryWriter *writer, const char *label) {
    writer->label = label;
}

/* Says nothing if the value is absent. Agents write some values, so none may start a line of its own. */
static void say(StoryWriter *writer, const char *before, const Json *value) {
    if (!value || value->type == JSON_NULL)
        return;
    if (writer->label)
        buffer_printf(&writer->out, "%s  %-10s", writer->out.size ? "\n" : "", writer->label);
    writer->label = NULL;
    Bytes text = value->type == JSON_STRING ? value->text : json_compact(writer->arena, value);
    if (bytes_starts_with(text, "sha256:"))
        text = bytes_slice(text, 0, 19);
    buffer_printf(&writer->out, "%s%s", before, text_printable(writer->arena, text));
}

static void say_people(StoryWriter *writer, const Json *people) {
    for (size_t i = 0; i < json_count(people); i++) {
        say(writer, i ? " and " : "by ", json_get(json_at(people, i), "name"));
        say(writer, " as ", json_get(json_at(people, i), "role"));
    }
}

static void tell_asking(StoryWriter *writer, const Json *story, Bytes request) {
    line(writer, "Op");
    say(writer, "", json_get(story, "opId"));
    say(writer, " of run ", json_get(story, "runId"));
    say(writer, " in ", json_get(story, "org"));
    say(writer, ": ", json_get(story, "op"));
    say(writer, " ", json_get(story, "tool"));
    say(writer, ", a step of session ", json_get(story, "sessionId"));
    line(writer, "Asked");
    say(writer, "", json_get(story, "requestedAt"));
    say(writer, " by specialist ", json_get(story, "specialist"));
    say(writer, " for ", json_get(story, "onBehalfOf"));
    if (json_truth(json_get(story, "onBehalfOfVerified")))
        say(writer, ", ", json_new_text(writer->arena, "whom the runner's certificate names"));
    line(writer, "Keys");
    say(writer, "", json_get(story, "auditKeys"));
    line(writer, "Request");
    say(writer, "",
        json_new_bytes(writer->arena, request.data ? bytes_slice(request, 0, REQUEST_SHOWN_MAX) : request));
    if (request.size > REQUEST_SHOWN_MAX)
        say(writer, "... bytes in all: ", json_new_int(writer->arena, (int64_t)request.size));
    line(writer, "Runner");
    say(writer, "", json_get(story, "runnerHash"));
    say(writer, ", ", json_get(story, "buildName"));
}

static void tell_deciding(StoryWriter *writer, const Json *story) {
    line(writer, "Decided");
    say(writer, "", json_get(story, "decision"));
    say(writer, " by rule ", json_get(story, "ruleId"));
    say(writer, ", under policy ", json_get(story, "policyHash"));
    say(writer, " and manifest ", json_get(story, "manifestHash"));
    line(writer, "Approved");
    say_people(writer, json_get(story, "approvedBy"));
    say(writer, " at ", json_get(story, "approvedAt"));
    const Json *earlier = json_get(story, "clearedWith");
    for (size_t i = 0; i < json_count(earlier); i++) {
        line(writer, "Cleared");
        say_people(writer, json_get(json_at(earlier, i), "approvers"));
        say(writer, ", on seeing the earlier op ", json_get(json_at(earlier, i), "opId"));
    }
    line(writer, "Denied");
    say(writer, "by ", json_find(story, "/deniedBy/name"));
}

static void tell_doing(StoryWriter *writer, const Json *story) {
    line(writer, "Called");
    const Json *server = json_get(story, "mcpServer");
    say(writer, "the MCP server ", server);
    say(writer, server ? " at " : "", json_get(story, "origin"));
    say(writer, " in the account of ", json_get(story, "account"));
    say(writer, ", as defined by ", json_get(story, "toolHash"));
    const Json *sent = json_get(story, "sentFiles");
    for (size_t i = 0; i < json_count(sent); i++) {
        line(writer, "With file");
        say(writer, "", json_get(json_at(sent, i), "contentHash"));
        say(writer, ", size ", json_get(json_at(sent, i), "size"));
    }
    line(writer, "Model");
    say(writer, "", json_get(story, "model"));
    line(writer, "Tokens");
    say(writer, "in ", json_find(story, "/usage/inputTokens"));
    say(writer, ", out ", json_find(story, "/usage/outputTokens"));
    line(writer, "Program");
    say(writer, "", json_find(story, "/evidence/executableHash"));
    say(writer, " in image ", json_find(story, "/evidence/image"));
    line(writer, "Confined");
    say(writer, "", json_find(story, "/evidence/sandboxBackend"));
    say(writer, ", namespaces ", json_find(story, "/evidence/observed/namespaces"));
    say(writer, ", seccomp ", json_find(story, "/evidence/observed/seccomp"));
    line(writer, "Outcome");
    say(writer, "", json_get(ending_of_record(writer->arena, story), "text"));
    say(writer, ", reason ", json_get(story, "reason"));
    say(writer, ", exit code ", json_get(story, "exitCode"));
    line(writer, "Resolved");
    say(writer, "by ", json_find(story, "/resolution/resolvedBy"));
    say(writer, " at ", json_find(story, "/resolution/resolvedAt"));
    const Json *outputs = json_get(story, "outputs");
    for (size_t i = 0; i < json_count(outputs) && i < OUTPUTS_SHOWN_MAX; i++) {
        const Json *output = json_at(outputs, i), *path = json_get(output, "path");
        line(writer, "Output");
        say(writer, "", path ? path : json_get(output, "kind"));
        say(writer, " ", json_get(output, "contentHash"));
    }
    if (json_count(outputs) > OUTPUTS_SHOWN_MAX)
        say(writer, "; outputs in all: ", json_new_int(writer->arena, (int64_t)json_count(outputs)));
}

const char *story_text(Arena *arena, const Json *story, Bytes request) {
    StoryWriter writer = {arena, buffer_new(BUFFER_ROOMY)};
    tell_asking(&writer, story, request);
    tell_deciding(&writer, story);
    tell_doing(&writer, story);
    return buffer_take(&writer.out, arena).data;
}
