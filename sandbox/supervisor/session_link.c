#include "sandbox/supervisor/session_link.h"

#include <string.h>

/* Longer than a worker waits for a gateway, after which the egress process shuts what it could not ask about.
 */
#define REVIEW_PATIENCE_MS (2 * MINUTE_MS)

static Result heed_worker(void *job) {
    return job_heed_worker(job);
}

Result session_link_begin_step(SandboxJob *job) {
    Link *link = &job->session->link;
    const SessionTerms *terms = job->order.grant.session;
    if (!link->links)
        return ok();
    if (terms->opens || !grant_in_process_session(&job->order.grant))
        TRY(peer_send(job->peer, &(Frame){FRAME_LINK, .has_fd = true, .fd = link->worker_fd}));
    LinkStep step = {.grant_text = terms->alone ? (Bytes){0} : job->order.grant_text,
                     .check = heed_worker,
                     .context = job};
    return link_review(link, step, REVIEW_PATIENCE_MS);
}

Result session_link_release_step(SandboxJob *job) {
    Link *link = &job->session->link;
    if (!link->links || !job->order.grant.session->alone)
        return ok();
    LinkStep step = {
        .grant_text = job->order.grant_text, .approved = true, .check = heed_worker, .context = job};
    return link_review(link, step, REVIEW_PATIENCE_MS);
}

/* A step that was stopped still needs its review, unless its worker has gone for good. */
static Result check_worker_lives(void *context) {
    const SandboxJob *job = context;
    return job->abandoned && job->session->close_cause ? fail_plainly(REASON_WORKER_LOST) : ok();
}

Result session_link_end_step(SandboxJob *job) {
    Link *link = &job->session->link;
    if (!link->links || !job->order.grant.session->alone)
        return ok();
    return link_review(link, (LinkStep){.check = check_worker_lives, .context = job}, REVIEW_PATIENCE_MS);
}

static void close_as_asked(Session *session, Bytes cause) {
    static const char *const causes[] = {"run_ended", "worker_stopped", "worker_lost"};
    const Grant *grant = &session->opening.grant;
    if (bytes_is(cause, "closed_by_person")) {
        sessions_close_one(&session->supervisor->sessions, grant->org, grant->run_id, session->kind,
                           grant->session->id);
        return;
    }
    session->close_cause = "closed";
    for (size_t i = 0; i < COUNT(causes); i++)
        if (bytes_is(cause, causes[i]))
            session->close_cause = causes[i];
    signal_wake_all(&session->changed);
}

void session_attend_worker(Session *session) {
    Peer worker = {session->supervisor->host.loop, session->closing};
    while (!session->closed) {
        if (!signal_wait_fd(worker.loop, &session->changed, worker.socket, FOREVER))
            continue;
        AUTO_ARENA Arena *arena = arena_new();
        Frame frame;
        if (failed(peer_receive(arena, worker, PEER_OP_RUNS, &frame)) || session->closed)
            return;
        /* A doubt about an earlier step must not take the place of one about the last. */
        if (bytes_equal(frame.parts[1], hash_bytes(&session->last_grant)))
            session->doubted_grant = session->last_grant;
        if (frame.parts[0].size > 0 && !session->close_cause)
            close_as_asked(session, frame.parts[0]);
    }
}
