/* A model call under its chain's budget: reserve, send, settle. The reservation is also the record that the
 * call may have left, so a later attempt of the same op finds it and sends nothing. */
#include "gateway/tools/tools.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/store/model_tokens.h"
#include "proxy/model_call.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* A call that sets no limit is not given a smaller one than this. */
enum { OUTPUT_TOKENS_MIN = 1024 };
enum { FIRST_PAUSE_MS = 10, LONGEST_PAUSE_MS = 1000, SETTLING_PATIENCE_MS = 10000, SETTLING_PAUSE_MS = 250 };
#define USAGE_LINE_MAX ((size_t)(4 * KIB))

typedef struct {
    int64_t output_tokens; /* for each choice */
    int64_t tokens;        /* in and out */
} Reservation;

/* The output that the call can have within `left` tokens; -1 if it does not fit. */
static int64_t output_within(const ModelCall *model, int64_t left) {
    if (!model->uses_tokens || model->input_tokens + model->output_tokens * model->choices <= left)
        return model->output_tokens;
    int64_t lowered = (left - model->input_tokens) / model->choices;
    return model->limit_member && lowered >= OUTPUT_TOKENS_MIN ? lowered : -1;
}

/* A call is let in by the estimate of its input, but holds the most that this could be, so that neither
 * hanging up nor sending many at once gains by a low estimate. Sets output_tokens to -1 if the call should
 * wait for others, which may give back what it lacks. */
static Result try_to_reserve(const ToolWork *work, bool may_wait, Reservation *held) {
    const ModelCall *model = work->call.model;
    const AttemptKey *op = &work->terms->key;
    int64_t max = work->terms->publication->manifest.limits.model_tokens_max;
    AUTO_ARENA Arena *scratch = arena_new();
    AUTO_TX Tx *tx = tx_begin(work->db, scratch, work->org);
    ModelBudget budget;
    TRY(model_budget_lock(tx, op->run_id, op->op_id, &budget));
    if (budget.has_call)
        return fail(REASON_CONNECTION_RESET,
                    "This call was cut off, and is not sent twice; send it with a new id.");
    int64_t left = max - budget.charged;
    held->output_tokens = max ? output_within(model, left) : model->output_tokens;
    if (max && may_wait && output_within(model, left + budget.pending) > held->output_tokens) {
        held->output_tokens = -1;
        return ok();
    }
    if (held->output_tokens < 0)
        return fail(REASON_BUDGET_EXCEEDED,
                    "This call may take %" PRId64 " tokens in and %" PRId64
                    " out, and this chain of runs has %" PRId64
                    " left of the manifest's limits.modelTokensMax, %" PRId64
                    ". An operator can raise that, or start a new chain (with --workdir, by --fresh).",
                    model->input_tokens, model->output_tokens * model->choices, left > 0 ? left : 0, max);
    held->tokens = model->input_tokens_max + held->output_tokens * model->choices;
    model_tokens_reserve(tx, op->run_id, op->op_id, held->tokens);
    return tx_commit(tx);
}

static Result reserve(const ToolWork *work, Reservation *held) {
    int64_t give_up_at = (monotonic_ms() + work->vendor.deadline) / 2;
    for (int64_t pause_ms = FIRST_PAUSE_MS;; pause_ms *= pause_ms < LONGEST_PAUSE_MS / 2 ? 2 : 1) {
        TRY(try_to_reserve(work, monotonic_ms() < give_up_at, held));
        if (held->output_tokens >= 0)
            return ok();
        TRY(vendor_pause(&work->vendor, pause_ms));
    }
}

/* A timeout or another server error may come from a proxy that gave up on a model which went on working. */
static bool was_turned_away(const VendorOutcome *called) {
    int status = called->reply.status;
    return !called->sent || (status >= 300 && status < 500 && status != 408) || status == 503 ||
           status == 529;
}

static ModelTokens tokens_used(const ModelCall *model, const VendorOutcome *called, Reservation held) {
    const ModelUsage *usage = &called->usage;
    /* Anthropic counts the input as a stream begins. */
    int64_t most =
        usage->input_tokens ? usage->input_tokens + held.output_tokens * model->choices : held.tokens;
    int64_t counted = usage->input_tokens + usage->output_tokens;
    bool known = usage->final || was_turned_away(called);
    return (ModelTokens){usage->input_tokens, usage->output_tokens, known ? counted : MAX(counted, most)};
}

/* If this fails, the reservation stays charged. */
static Result settle(const ToolWork *work, ModelTokens tokens) {
    const AttemptKey *op = &work->terms->key;
    for (int64_t give_up_at = monotonic_ms() + SETTLING_PATIENCE_MS;;) {
        Result settled = model_tokens_settle(work->db, work->org, op->run_id, op->op_id, tokens);
        if (!failure_is_transient(settled) || monotonic_ms() >= give_up_at ||
            !task_sleep(work->vendor.loop, SETTLING_PAUSE_MS))
            return settled;
    }
}

/* Keeps the counts that only the gateway asked for from a caller that expects a choice in every chunk. */
typedef struct {
    const ReplySink *sink;
    Buffer line; /* its start, while it may still be that one */
} UsageFilter;

static Result filter_begin(void *context, int status, HttpHeaders headers) {
    const ReplySink *sink = ((UsageFilter *)context)->sink;
    return sink->begin(sink->context, status, headers);
}

static Result filter_write(void *context, Bytes piece) {
    UsageFilter *filter = context;
    AUTO_BUFFER Buffer kept = buffer_new(BUFFER_ROOMY);
    while (piece.size > 0) {
        const char *end = memchr(piece.data, '\n', piece.size);
        size_t size = end ? (size_t)(end + 1 - piece.data) : piece.size;
        buffer_append(&filter->line, bytes_slice(piece, 0, size));
        piece = bytes_slice(piece, size, SIZE_MAX);
        Bytes line = buffer_bytes(&filter->line);
        if (!end && line.size <= USAGE_LINE_MAX)
            break;
        if (line.size > USAGE_LINE_MAX || !usage_fills_line(line))
            buffer_append(&kept, line);
        buffer_clear(&filter->line);
    }
    return kept.size > 0 ? filter->sink->write(filter->sink->context, buffer_bytes(&kept)) : ok();
}

static Result send_call(const ToolWork *work, VendorOutcome *called) {
    VendorContext vendor = work->vendor;
    const ReplySink *sink = vendor.sink;
    if (!sink || !work->call.model->usage_unasked)
        return vendor_call(work->arena, &work->call, &vendor, called);
    UsageFilter filter = {sink, buffer_new(BUFFER_ROOMY)};
    vendor.sink = &(ReplySink){filter_begin, filter_write, &filter};
    Result verdict = vendor_call(work->arena, &work->call, &vendor, called);
    if (succeeded(verdict) && filter.line.size > 0)
        verdict = sink->write(sink->context, buffer_bytes(&filter.line));
    buffer_free(&filter.line);
    return verdict;
}

Result metered_call(ToolWork *work, VendorOutcome *called) {
    const ModelCall *model = work->call.model;
    *called = (VendorOutcome){0};
    json_set_text(work->details, "model", model->model);
    Reservation held = {0};
    TRY(reserve(work, &held));
    if (model->limit_member && work->terms->publication->manifest.limits.model_tokens_max) {
        claim_set(work->vendor.claim, claim_size(work->vendor.claim) + work->call.body.size);
        work->call.body = model_body_limited(work->arena, &work->call, held.output_tokens);
        json_set_int(work->details, "outputTokensMax", held.output_tokens);
    }
    Result verdict = send_call(work, called);

    ModelTokens tokens = tokens_used(model, called, held);
    Result settled = settle(work, tokens);
    log_failure(settled, "settling a model call's tokens");
    json_set_int(work->details, "chargedTokens", succeeded(settled) ? tokens.charged : held.tokens);
    if (called->usage.final) {
        Json *usage = json_set_object(work->details, "usage");
        json_set_int(usage, "inputTokens", called->usage.input_tokens);
        json_set_int(usage, "cachedInputTokens", called->usage.cached_input_tokens);
        json_set_int(usage, "outputTokens", called->usage.output_tokens);
    }
    return verdict;
}
