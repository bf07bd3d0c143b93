/* Runs that were cut off, for an operator to retry or dismiss, once. */
#include "lib/store/dead_letters.h"

#include "gateway/auth/revocation.h"
#include "gateway/frame/paging.h"
#include "gateway/ops/access.h"
#include "gateway/ops/holding.h"
#include "gateway/ops/record.h"
#include "gateway/ops/views.h"
#include "lib/store/events.h"
#include "policy/lifecycle.h"

static const char *const letter_states[] = {"all", "open", "retried", "dismissed", NULL};

static const Shape letter_shape =
    REPLY_AFTER(&dead_letter_row, "DeadLetter", DeadLetter, MAY_HAVE(OBJECT, "run", .shape = &run_shape));

typedef struct {
    PageQuery page;
    unsigned state;
} Listing;

static const Shape listing_shape = SHAPE(
    Listing, {ENUM_FIELD("state", Listing, state, letter_states), .fallback = 1, .help = "Default open."},
    PAGE_FIELDS);

static Result letters_in(Request *request, ListPage *page) {
    const Listing *query = request->query;
    return dead_letters_list(request->db, query->state ? letter_states[query->state] : NULL, page);
}

static Result read_letter(Request *request, DeadLetter *letter, Run *run) {
    AUTO_TX Tx *tx = request_tx(request);
    TRY(dead_letter_find(tx, request_parameter(request, "run"), letter));
    return run_find(tx, letter->run_id, run);
}

static Result show(Request *request) {
    DeadLetter letter;
    Run run;
    TRY(read_letter(request, &letter, &run));
    Json *shown = shape_encode(request->arena, &letter_shape, &letter);
    json_set(shown, "run", run_json(request->arena, &run, NULL));
    return reply_json(request, 200, shown);
}

typedef struct {
    const Request *request;
    const Manifest *manifest; /* to retry under; NULL dismisses */
    const char *new_run_id;
} Settling;

/* It passes the same gate as a claim. */
static Result start_again(RunEdit *edit, const Settling *settling) {
    const Run *dead = &edit->run;
    const Manifest *manifest = settling->manifest;
    RunnerStanding standing;
    TRY(runner_standing(edit->tx, NULL, manifest->manifest_hash, &standing));
    TRY(revocation_verdict(standing.revoked));
    TRY(in_context(lifecycle_admit(manifest, edit->now), "publish a new manifest first"));
    SandboxMode mode;
    TRY(manifest_run_mode(manifest, sandbox_mode_names[dead->mode], &mode));
    Run run = run_blank(dead->org, settling->new_run_id, manifest, mode, edit->now);
    run.on_behalf_of = dead->on_behalf_of;
    run.person = dead->person;
    run.predates_binding = dead->predates_binding;
    run.correlation_id = dead->correlation_id;
    run.detached = true;
    bool taken;
    TRY(run_create(edit->tx, &run, dead, caller_actor(&settling->request->caller), &taken));
    return taken ? fail_plainly(REASON_CONFLICT) : ok();
}

static Result settle(RunEdit *edit, const Settling *settling, Json **shown) {
    const char *state = settling->manifest ? "retried" : "dismissed";
    DeadLetter letter;
    TRY(dead_letter_find(edit->tx, edit->run.id, &letter));
    if (text_equal(letter.state, "open")) {
        if (settling->manifest)
            TRY(start_again(edit, settling));
        letter.state = state;
        letter.retry_run_id = settling->new_run_id;
        letter.settled_by = settling->request->caller.name;
        letter.settled_at = edit->now;
        dead_letter_settle(edit->tx, &letter);
        Json *details = json_new_object(edit->arena);
        json_set_text(details, "retryRunId", letter.retry_run_id);
        Event event = run_event(&edit->run, text_format(edit->arena, "admin.dead_letter.%s", state));
        event.actor = caller_actor(&settling->request->caller);
        event.details = details;
        events_append(edit->tx, &event);
    }
    if (!text_equal(letter.state, state))
        return fail(REASON_ALREADY_DECIDED, "%s has %s this dead letter.", letter.settled_by, letter.state);
    *shown = shape_encode(edit->arena, &letter_shape, &letter);
    return ok();
}

static Result settle_and_reply(Request *request, const Settling *settling) {
    Json *shown = NULL;
    EditLoop loop = request_edit(request);
    while (edit_begin(&loop))
        edit_commit(&loop, settle(loop.edit, settling, &shown));
    TRY(loop.result);
    return reply_json(request, 200, shown);
}

static Result retry(Request *request) {
    DeadLetter letter;
    Run run;
    const Publication *newest;
    TRY(read_letter(request, &letter, &run));
    TRY(publication_current(request->gateway, request->arena, request->org, run.specialist, &newest));
    return settle_and_reply(request, &(Settling){request, &newest->manifest, new_id(request->arena, "run")});
}

static Result dismiss(Request *request) {
    return settle_and_reply(request, &(Settling){request});
}

const Route dead_letters_routes[] = {
    {ON_PEOPLE("GET", "/v1/dead-letters"), .allowed = ALLOW_READERS, .scope = MANY_ORGS,
     .query = &listing_shape, .list = letters_in, .order = PAGE_BY_ORG,
     .reply = PAGE_OF("deadLetters", &letter_shape),
     .summary = "List dead letters, each org's oldest first."},
    {ON_PEOPLE("GET", "/v1/dead-letters/{run}"), .allowed = ALLOW_READERS, .handler = show,
     .reply = &letter_shape, .summary = "Show a dead letter and its run."},
    {ON_PEOPLE("POST", "/v1/dead-letters/{run}/retry"), .allowed = ALLOW_OPS, .handler = retry,
     .reply = &letter_shape, .summary = "Start a new run from a dead one's files."},
    {ON_PEOPLE("POST", "/v1/dead-letters/{run}/dismiss"), .allowed = ALLOW_OPS, .handler = dismiss,
     .reply = &letter_shape, .summary = "Close a dead letter."},
    {0},
};
