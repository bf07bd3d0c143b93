#include "tests/support/seat.h"

Seat *seat_at(Supervised *rig, const char *id) {
    Seat *seat = NEW(test_arena(), Seat);
    *seat = (Seat){rig, {.kind = SESSION_PROCESS, .id = id, .opens = true}};
    return seat;
}

Exchange *seat_send(Seat *seat, Json *op) {
    json_set_text(json_get(op, "args"), "sessionId", seat->terms.id);
    SessionTerms *terms = seat->rig->grant.session = NEW(test_arena(), SessionTerms);
    *terms = seat->terms;
    terms->closes = text_equal(json_find_text(op, "/args/action"), "close");
    Exchange *exchange = exchange_prepare(seat->rig, op);
    seat->rig->grant.session = NULL;
    exchange_send(exchange);
    if (terms->opens)
        seat->opening = exchange;
    seat->terms.opens = seat->terms.alone = false;
    seat->terms.merged_step = exchange->grant.op_id;
    return exchange;
}

Served seat_step(Seat *seat, Json *op) {
    return exchange_finish(seat_send(seat, op));
}

Served seat_run(Seat *seat, Json *op) {
    Served served = seat_step(seat, op);
    assert_ok(served.outcome);
    assert_json(served.result, "{'exitCode':0}");
    return served;
}

const char *seat_start(Seat *seat, Json *op) {
    json_set_bool(json_get(op, "args"), "background", true);
    Served served = seat_step(seat, op);
    assert_ok(served.outcome);
    return text_at(served.result, "/processId");
}
