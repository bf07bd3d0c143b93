/* What the gateway remembers of a run's sessions, and what rules see of that. */
#include "gateway/ops/session_facts.h"
#include "tests/support/check.h"

static RunEdit *edit_new(void) {
    RunEdit *edit = NEW(test_arena(), RunEdit);
    *edit = (RunEdit){.arena = test_arena(),
                      .run = {.max_runtime_ms = HOUR_MS, .manifest_expires_at = DAY_MS, .read_at = 1}};
    return edit;
}

static Op *op_of(const char *text) {
    Op *op = NEW(test_arena(), Op);
    assert_ok(op_decode(test_arena(), json("%s", text), op));
    return op;
}

/* Decides and starts a step, and has its worker report that the session is open. */
static OpRecord take_step(RunEdit *edit, const Op *op, bool sensitive) {
    int64_t number = ++edit->run.op_count;
    OpRecord step = {.id = format("op%d", (int)number),
                     .number = number,
                     .session_id = op->session_id,
                     .sensitive = sensitive,
                     .attempt = 1};
    session_pin(test_arena(), &edit->run, &step, op);
    session_remember(edit, &step, op);
    SessionMemory *session = session_find(test_arena(), &edit->run, op->session_id);
    session->worker = "worker";
    session_store(test_arena(), &edit->run, session);
    return step;
}

static SessionFacts seen_by(const RunEdit *edit, const char *op) {
    return session_facts(test_arena(), &edit->run, op_of(op), NULL, false);
}

#define SERVER "{'op':'exec_argv','args':{'argv':['/usr/bin/cat'],'background':true,'network':'allowlist'}}"
#define CODE "{'op':'exec_code','args':{'code':'1'}}"
#define WRITE "{'op':'session_step','args':{'action':'write','processId':'op1','text':'a'}}"

Test(sessions, a_step_is_seen_with_all_that_its_session_has_held_until_that_closes) {
    RunEdit *edit = edit_new();
    OpRecord first = take_step(edit, op_of(SERVER), false);
    cr_assert_not(seen_by(edit, WRITE).sensitive);
    take_step(edit, op_of(CODE), true);
    cr_assert(take_step(edit, op_of(CODE), false).sensitive);
    SessionFacts write = seen_by(edit, WRITE);
    cr_assert(write.sensitive && write.sees_files && write.opened == 1 &&
              write.op->network == NETWORK_ALLOWLIST);
    cr_assert_str_eq(write.recipient, "op1");
    cr_assert_str_eq(texts_join(test_arena(), write.programs, " "), "op2 op3");
    SessionFacts close = seen_by(edit, "{'op':'session_step','args':{'action':'close'}}");
    cr_assert(close.sensitive && !close.sees_files && close.op->network == NETWORK_OFF);
    cr_assert_not(seen_by(edit, "{'op':'exec_code','args':{'code':'1','sessionId':'other'}}").sensitive);

    cr_assert(session_facts(test_arena(), &edit->run, op_of(SERVER), &first, false).sensitive);
    cr_assert_not(session_facts(test_arena(), &edit->run, op_of(SERVER), &first, true).sensitive);

    session_mark_closed(edit, "op1", "person");
    session_mark_closed(edit, "op1", "idle");
    cr_assert_str_eq(session_find(test_arena(), &edit->run, "default")->cause, "person");
    SessionFacts afresh = seen_by(edit, CODE);
    cr_assert(!afresh.sensitive && !afresh.opened && !afresh.programs.count &&
              afresh.op->network == NETWORK_OFF);
    cr_assert_eq(take_step(edit, op_of(CODE), false).session_opened, 4);
    cr_assert(session_opened_by(test_arena(), &edit->run, "op1")->sensitive,
              "its last changes may still come");
}

/* Opens a further session and has it close, of which the agent is perhaps `told`. */
static void use_another(RunEdit *edit, bool told) {
    const char *id = format("s%d", (int)edit->run.op_count);
    assert_ok(sessions_check_room(test_arena(), &edit->run));
    const Op *op = op_of(format("{'op':'exec_code','args':{'code':'1','sessionId':'%s'}}", id));
    session_mark_closed(edit, take_step(edit, op, false).id, "idle");
    SessionMemory *session = session_find(test_arena(), &edit->run, id);
    session->told = told ? edit->run.op_count : 0;
    session->reported = true;
    session_store(test_arena(), &edit->run, session);
}

Test(sessions, the_memory_is_bounded_and_forgets_no_session_that_the_agent_counts_on) {
    RunEdit *edit = edit_new();
    take_step(edit, op_of(CODE), true);
    use_another(edit, false);
    for (int i = 0; i < 20; i++)
        use_another(edit, true);
    cr_assert_lt(sessions_of(test_arena(), &edit->run).count, 8);
    edit->run.open_ops = 2;
    for (int i = 0; i < 100; i++)
        use_another(edit, true);
    cr_assert_eq(sessions_of(test_arena(), &edit->run).count, 64);
    cr_assert(seen_by(edit, CODE).sensitive);
    cr_assert_not_null(session_find(test_arena(), &edit->run, "s1"));

    for (int i = 0; i < 62; i++)
        use_another(edit, false);
    assert_fails(sessions_check_room(test_arena(), &edit->run), REASON_QUOTA_EXCEEDED, "such as default");
    Run next = {0};
    sessions_inherit(test_arena(), &next, &edit->run);
    assert_ok(sessions_check_room(test_arena(), &next));
}

Test(sessions, a_pause_does_not_lengthen_a_session_and_its_end_is_announced) {
    RunEdit *edit = edit_new();
    OpRecord step = take_step(edit, op_of(CODE), false);
    cr_assert_null(session_warning(test_arena(), &edit->run, &step));
    edit->run.paused_ms = HOUR_MS;
    edit->run.read_at = HOUR_MS - MINUTE_MS;
    assert_mentions(session_warning(test_arena(), &edit->run, &step), "in 60 s");
    edit->run.read_at = HOUR_MS;
    cr_assert_not(session_is_open(session_find(test_arena(), &edit->run, "default"), &edit->run));
}
