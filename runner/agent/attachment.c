#include "runner/agent/attachment.h"

#include "lib/wire/agent_stream.h"
#include "lib/wire/dispatch.h"

enum { PAUSE_FIRST_MS = 20, PAUSE_MAX_MS = 500 };

struct Attachment {
    Arena *arena;
    HeldRun *run;
    const char *path;
    AgentStream *stream;
    int64_t pause_ms;   /* before listening again */
    int64_t away_since; /* monotonic; 0 while a gateway is heard */
    HttpCancel cancel;
    TaskGroup tasks;
};

static bool is_over(const Attachment *attachment) {
    return failed(agent_stream_check(attachment->stream));
}

static Result next_piece(void *http, Bytes *piece) {
    return http_read(http, piece);
}

static Result take_segments(HttpStream *http, void *context) {
    Attachment *attachment = context;
    ParcelReader parcels = {.next = next_piece, .source = http};
    agent_stream_probe(attachment->stream);
    for (;;) {
        AUTO_ARENA Arena *arena = arena_new();
        Parcel parcel;
        TRY(agent_stream_check(attachment->stream));
        TRY(parcel_read(&parcels, arena, AGENT_SEGMENT_MAX, &parcel));
        if (parcel.type == PARCEL_REFUSED)
            return refusal_named(parcel.parts[0].data, parcel.parts[1].data);
        attachment->away_since = attachment->pause_ms = 0;
        if (parcel.type == PARCEL_SEGMENT)
            agent_stream_take_segment(attachment->stream, parcel.parts[0], monotonic_ms());
    }
}

/* The run's heartbeat takes back a run that was detached while this machine slept. */
static bool may_pass(const Attachment *attachment, Result failure) {
    return remote_failure_is_transient(failure) ||
           (failure.reason == REASON_RUN_NOT_HELD && !attachment->run->ended);
}

static void listen_to_gateways(void *context) {
    Attachment *attachment = context;
    Runner *runner = attachment->run->runner;
    for (int attempt = 1; !is_over(attachment);) {
        AUTO_ARENA Arena *arena = arena_new();
        RemoteCall call = {"GET",
                           text_format(arena, "%s?attempt=%d", attachment->path, attempt++),
                           .once = true,
                           .cancel = &attachment->cancel,
                           .silence_ms = DISPATCH_SILENCE_MS,
                           .read_reply = take_segments,
                           .context = attachment};
        Result ended = runner_call(runner, arena, &call, NULL);
        bool waited_enough =
            attachment->away_since && monotonic_ms() - attachment->away_since >= runner->remote.patience_ms;
        if (!may_pass(attachment, ended) || waited_enough) {
            agent_stream_fail(attachment->stream, ended);
            break;
        }
        if (!attachment->away_since)
            attachment->away_since = monotonic_ms();
        attachment->pause_ms = pause_after(attachment->pause_ms, PAUSE_FIRST_MS, PAUSE_MAX_MS);
        signal_wait(runner->loop, &attachment->cancel.signal, attachment->pause_ms);
    }
}

/* Whatever would refuse a segment for good ends the listening too, which then names the cause. */
static void send_segments(void *context) {
    Attachment *attachment = context;
    Runner *runner = attachment->run->runner;
    for (int64_t pause_ms = 0;;) {
        AUTO_ARENA Arena *arena = arena_new();
        RemoteCall call = {"POST",
                           attachment->path,
                           .once = true,
                           .cancel = &attachment->cancel,
                           .media_type = "application/octet-stream",
                           .silence_ms = DISPATCH_SILENCE_MS};
        if (failed(agent_stream_await_segment(attachment->stream, arena, &call.body)))
            break;
        if (succeeded(runner_call(runner, arena, &call, NULL))) {
            pause_ms = 0;
        } else if (!is_over(attachment)) {
            agent_stream_probe(attachment->stream);
            pause_ms = pause_after(pause_ms, PAUSE_FIRST_MS, PAUSE_MAX_MS);
            signal_wait(runner->loop, &attachment->cancel.signal, pause_ms);
        }
    }
}

Attachment *attachment_open(HeldRun *run, const char *op_id) {
    Loop *loop = run->runner->loop;
    Arena *arena = arena_new();
    Attachment *attachment = NEW(arena, Attachment);
    *attachment = (Attachment){.arena = arena,
                               .run = run,
                               .path = text_format(arena, "/v1/runs/%s/ops/%s/attachment",
                                                   percent_encode(arena, bytes_of(run->id)),
                                                   percent_encode(arena, bytes_of(op_id))),
                               .stream = agent_stream_new(loop, arena, AGENT_AT_RUNNER)};
    task_group_spawn(loop, &attachment->tasks, listen_to_gateways, attachment);
    task_group_spawn(loop, &attachment->tasks, send_segments, attachment);
    return attachment;
}

Result attachment_send(Attachment *attachment, const Frame *frame) {
    return agent_stream_send(attachment->stream, frame);
}

Result attachment_receive(Attachment *attachment, AgentLane lane, Arena *arena, Frame *frame) {
    if (attachment->cancel.cancelled)
        return fail_plainly(REASON_CANCELLED);
    return agent_stream_receive(attachment->stream, lane, arena, frame);
}

void attachment_stop(Attachment *attachment) {
    agent_stream_fail(attachment->stream, fail_plainly(REASON_CANCELLED));
    http_cancel(&attachment->cancel);
}

void attachment_close(Attachment *attachment) {
    if (!attachment)
        return;
    attachment_stop(attachment);
    task_group_wait(attachment->run->runner->loop, &attachment->tasks);
    arena_free(attachment->arena);
}
