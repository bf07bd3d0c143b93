#include "sandbox/supervisor/session_link.h"

/* Longer than a worker waits for a gateway, after which the egress process shuts what it could not ask about.
 */
#define REVIEW_PATIENCE_MS (2 * MINUTE_MS)

Result session_link_begin_step(SandboxJob *job) {
    Link *link = &job->session->link;
    const SessionTerms *terms = job->order.grant.session;
    if (!link->links)
        return ok();
    if (terms->opens || !grant_in_process_session(&job->order.grant))
        TRY(peer_send(job->peer, &(Frame){FRAME_LINK, .has_fd = true, .fd = link->worker_fd}));
    LinkStep step = {.grant_text = terms->alone ? (Bytes){0} : job->order.grant_text};
    return link_review(link, step, job->peer.socket, REVIEW_PATIENCE_MS);
}

Result session_link_release_step(SandboxJob *job) {
    Link *link = &job->session->link;
    if (!link->links || !job->order.grant.session->alone)
        return ok();
    LinkStep step = {.grant_text = job->order.grant_text, .approved = true};
    return link_review(link, step, job->peer.socket, REVIEW_PATIENCE_MS);
}

Result session_link_end_step(SandboxJob *job) {
    Link *link = &job->session->link;
    if (!link->links || !job->order.grant.session->alone)
        return ok();
    return link_review(link, (LinkStep){0}, -1, REVIEW_PATIENCE_MS);
}

void session_attend_worker(Session *session) {
    static const char *const causes[] = {"run_ended", "worker_stopped", "worker_lost"};
    Peer worker = {session->supervisor->host.loop, session->closing};
    while (!session->closed && !signal_wait_fd(worker.loop, &session->changed, worker.socket, FOREVER))
        continue;
    AUTO_ARENA Arena *arena = arena_new();
    Frame frame;
    if (session->closed || failed(peer_receive(arena, worker, PEER_OP_RUNS, &frame)) || session->closed ||
        session->close_cause)
        return;
    const Grant *grant = &session->opening.grant;
    if (bytes_is(frame.parts[0], "closed_by_person")) {
        sessions_close_one(&session->supervisor->sessions, grant->org, grant->run_id, session->kind,
                           grant->session->id);
        return;
    }
    session->close_cause = "closed";
    for (size_t i = 0; i < COUNT(causes); i++)
        if (bytes_is(frame.parts[0], causes[i]))
            session->close_cause = causes[i];
    signal_wake_all(&session->changed);
}
