/* tool_call and http_request. The call is made once, before the decision, so the policy judges and an
 * approver sees the very request that gateway/tools sends. Its reply is redacted there, as it is read. */
#include "gateway/approvals/readable.h"
#include "gateway/drivers/drivers.h"
#include "gateway/frame/claims.h"
#include "gateway/ops/subject.h"
#include "gateway/tools/tools.h"
#include "proxy/model_call.h"
#include "proxy/template.h"

enum { GIST_FIELDS = 3, GIST_VALUE_MAX = 40 };
/* The memory that a tool's defaults may take. More of them would not fit an outline. */
#define DEFAULTS_MAX ((size_t)(8 * MIB))

static Result load_request(Arena *arena, const char *org, MemoryClaim *claim, Subject *subject) {
    Blob blob = subject->reference.blob;
    int64_t most = subject->gateway->limits.body_max;
    if (blob.size <= most)
        TRY(claim_more(claim, (size_t)blob.size));
    TRY(blob_get(subject->gateway->db, arena, org, blob.hash, (size_t)most, &subject->referenced_request));
    Bytes text; /* a mistake in it is reported when the call is made from it */
    return succeeded(text_from_saved(arena, subject->referenced_request, &text)) ? claim_for_json(claim, text)
                                                                                 : ok();
}

typedef struct {
    Arena *arena;
    const Subject *subject;
    Call *call;
    Result result;
} CallBuild;

static void build_call(void *context) {
    CallBuild *build = context;
    const Subject *subject = build->subject;
    build->result = call_prepare(build->arena, &subject->publication->manifest, subject->publication->tools,
                                 subject->op, subject->referenced_request, build->call);
}

typedef struct {
    Arena *arena;
    Call *call;
    const Json *body;
    Result result; /* of parsing the body, and then of the whole */
} ModelCheck;

static void check_model_call(void *context) {
    ModelCheck *check = context;
    check->result = model_call_admit(check->arena, check->call, check->result, check->body);
}

static Result admit_model_call(Arena *arena, MemoryClaim *claim, Call *call) {
    AUTO_ARENA Arena *scratch = arena_new();
    ModelCheck check = {arena, call};
    TRY(claim_more(claim, call->body.size)); /* it may be written again */
    check.result = json_parse_to_read(claim, scratch, call->body, &check.body);
    if (!failure_is_crowding(check.result))
        claim_work(claim, call->body.size, check_model_call, &check);
    return check.result;
}

static Result prepare(Subject *subject, Arena *arena, const char *org, MemoryClaim *claim) {
    if (subject->op->reference)
        TRY(load_request(arena, org, claim, subject));
    CallBuild build = {.arena = arena, .subject = subject, .call = NEW(arena, Call)};
    claim_work(claim, arena_size(arena), build_call, &build);
    TRY(build.result);
    ToolEffect effect = build.call->effect;
    if (effect == TOOL_MODEL)
        TRY(admit_model_call(arena, claim, build.call));
    subject->call = build.call;
    /* A lost model call leaves nothing for a person to resolve. Its reservation keeps it from being repeated.
     */
    subject->external = effect != TOOL_READ && effect != TOOL_MODEL;
    const ToolMcp *mcp = build.call->tool->mcp;
    if (mcp && mcp->local) {
        subject->op = op_on_server(arena, subject->op, mcp->local);
        subject->driver = &server_call_driver;
    }
    return ok();
}

/* For a tool without a sentence of its own: its name, and the first few short values. */
static const char *tool_gist(Arena *arena, const char *name, const Json *fields) {
    Texts parts = {0};
    for (size_t i = 0; i < json_count(fields) && parts.count < GIST_FIELDS; i++) {
        const Json *field = json_at(fields, i), *value = json_get(field, "value");
        if (value)
            PUSH(arena, &parts,
                 text_format(arena, "%s %s",
                             reading_shorten(arena, json_bytes(json_get(field, "label")), GIST_VALUE_MAX),
                             reading_shorten(arena, json_bytes(value), GIST_VALUE_MAX)));
    }
    return text_format(arena, "%s%s%s", name, parts.count ? ": " : "", texts_join(arena, parts, ", "));
}

/* The input does not say what a local server could do with the call. */
static void show_server(Reading *reading, const Tool *tool) {
    Arena *arena = reading->outliner.arena;
    const ToolMcp *mcp = tool->mcp;
    reading_text(reading, reading->fields, "MCP server",
                 text_format(arena, "%s, %s%s", mcp->server, mcp->url ? "at " : "in a sandbox",
                             mcp->url ? tool->base.origin : ""));
    const struct {
        const char *label;
        Texts list;
    } reach[] = {{"It may read", mcp->files.read},
                 {"It may write", mcp->files.write},
                 {"It may reach", mcp->domains},
                 {"It may call", mcp->profiles}};
    for (size_t i = 0; i < COUNT(reach); i++)
        if (reach[i].list.count)
            reading_text(reading, reading->fields, reach[i].label, texts_join(arena, reach[i].list, ", "));
}

static const char *show_tool_call(Reading *reading, const Op *op, const Tool *tool) {
    Arena *arena = reading->outliner.arena;
    const Display *display = tool ? &tool->display : &(Display){0};
    /* Defaults are sent too, so they are shown. */
    size_t arena_max = arena_size(arena) + DEFAULTS_MAX;
    const Json *input =
        tool && tool->schema ? schema_complete(arena, tool->schema, op->body, arena_max) : op->body;
    reading->unfinished = arena_size(arena) > arena_max;
    for (size_t i = 0; i < display->totals.count; i++) {
        const char *sum = reading->unfinished ? NULL : display_total(arena, &display->totals.items[i], input);
        reading_text(reading, reading->totals, display->totals.items[i].label,
                     sum ? sum : "(cannot be added up)");
    }
    reading->outliner.display = display;
    outline_members(&reading->outliner, reading->fields, input, tool ? tool->input : NULL);
    reading->outliner.display = NULL;
    const ToolMcp *mcp = tool && tool->mcp && tool->mcp->tool ? tool->mcp : NULL;
    const char *name =
        name_in_words(arena, mcp ? reading_shorten(arena, bytes_of(mcp->tool), GIST_VALUE_MAX) : op->tool);
    const char *gist =
        tool_gist(arena, mcp ? text_format(arena, "%s at %s", name, mcp->server) : name, reading->fields);
    json_remove(reading->rest, "input");
    reading_argument(reading, "tool", "Tool");
    if (mcp)
        show_server(reading, tool);
    Bytes sentence = {0};
    if (tool && display->sentence)
        ignore(template_fill(arena, display->sentence, TEMPLATE_TEXT,
                             &(TemplateValues){.input = input, .vars = tool->vars}, &sentence));
    return sentence.data ? reading_shorten(arena, sentence, (size_t)2 * READABLE_SENTENCE_MAX) : gist;
}

static const char *show_request(Reading *reading, const Op *op, const Tool *tool) {
    (void)tool;
    Arena *arena = reading->outliner.arena;
    if (op->reference)
        return text_format(arena, "Send a request from a file to %s", op->url ? op->url : op->tool);
    if (json_type(op->body) != JSON_STRING)
        outline_value(&reading->outliner, reading->fields, "Body", op->body);
    const char *sentence = reading_request(reading, op, json_bytes(op->body));
    if (op->tool)
        sentence = text_format(arena, "%s at %s", sentence, op->tool);
    return op->body_file ? text_format(arena, "%s, with the file %s", sentence, op->body_file) : sentence;
}

static const Executor gateway_executor = {.execute = tool_execute};
const Driver tool_call_driver = {.executor = &gateway_executor, .prepare = prepare, .show = show_tool_call};
const Driver http_request_driver = {.executor = &gateway_executor, .prepare = prepare, .show = show_request};
