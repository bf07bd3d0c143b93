/* The op's state machine against the rules that always hold. What a test expects is worked out from the
 * states, inputs and conditions alone. Only the diagram and the search for hidden rows list the table. */
#include "gateway/ops/machine.h"

#include "lib/base/buffer.h"
#include "lib/base/map.h"
#include "tests/support/check.h"

#include <stdlib.h>
#include <string.h>

static const char *const state_names[STATE_COUNT] = {
    [STATE_NEW] = "new",
    [STATE_BEHIND] = "behind",
    [STATE_ASKING] = "asking",
    [STATE_QUEUED] = "queued",
    [STATE_APPROVED] = "approved",
    [STATE_REQUEUED] = "requeued",
    [STATE_WAITING] = "waiting",
    [STATE_OFFERED] = "offered",
    [STATE_RUNNING] = "running",
    [STATE_WAITING_TO_STOP] = "waiting_to_stop",
    [STATE_OFFERED_TO_STOP] = "offered_to_stop",
    [STATE_RUNNING_TO_STOP] = "running_to_stop",
    [STATE_HELD] = "held",
    [STATE_ENDED] = "ended",
    [STATE_UNKNOWN] = "unknown",
    [STATE_RESOLVED] = "resolved",
};

static const char *const input_names[INPUT_COUNT] = {
    [INPUT_REFUSED] = "refused",       [INPUT_DENIED] = "denied",       [INPUT_ASKED] = "asked",
    [INPUT_ALLOWED] = "allowed",       [INPUT_APPROVED] = "approved",   [INPUT_REJECTED] = "rejected",
    [INPUT_CONFIRMED] = "confirmed",   [INPUT_FORBIDDEN] = "forbidden", [INPUT_RETRIED] = "retried",
    [INPUT_UNREADABLE] = "unreadable", [INPUT_RETURNED] = "returned",   [INPUT_OFFERED] = "offered",
    [INPUT_TAKEN] = "taken",           [INPUT_ANSWERED] = "answered",   [INPUT_REPORTED] = "reported",
    [INPUT_UNSENT] = "unsent",         [INPUT_HELD] = "held",           [INPUT_LOST] = "lost",
    [INPUT_CANCELLED] = "cancelled",   [INPUT_RESOLVED] = "resolved",   [INPUT_DEFERRED] = "deferred",
};

static const struct {
    OpCondition condition;
    const char *name;
} condition_names[] = {
    {IF_EXTERNAL, "external"},     {IF_INNER, "inner"},
    {IF_TRIED, "tried"},           {IF_LAST_ATTEMPT, "last attempt"},
    {IF_RUN_PAUSED, "run paused"}, {IF_RUN_ENDED, "run ended"},
    {IF_NO_WORKER, "no worker"},   {IF_RELEASES, "releases"},
    {IF_IN_DOUBT, "in doubt"},     {IF_STEP, "step"},
};

static bool listed(int value, const int *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] == value)
            return true;
    return false;
}
#define ONE_OF(value, ...) listed(value, (const int[]){__VA_ARGS__}, COUNT(((const int[]){__VA_ARGS__})))

static size_t times(const OpTransition *row, OpEffect effect) {
    size_t count = 0;
    for (size_t i = 0; i < COUNT(row->effects) && row->effects[i]; i++)
        count += row->effects[i] == effect;
    return count;
}

static bool is_over(OpState state) {
    return ONE_OF(state, STATE_ENDED, STATE_UNKNOWN, STATE_RESOLVED);
}

static bool is_to_stop(OpState state) {
    return ONE_OF(state, STATE_WAITING_TO_STOP, STATE_OFFERED_TO_STOP, STATE_RUNNING_TO_STOP);
}

static bool is_attempt(OpState state) {
    return is_to_stop(state) || ONE_OF(state, STATE_WAITING, STATE_OFFERED, STATE_RUNNING);
}

static bool has_event(const OpTransition *row) {
    return times(row, DO_LOG_GRANTED) || times(row, DO_LOG_ASKED) || times(row, DO_VOID_APPROVAL) ||
           times(row, DO_LOG_GIVEN) || times(row, DO_START) || times(row, DO_LOG_REQUEUED) ||
           times(row, DO_SIGNAL_STOP) || times(row, DO_END) || times(row, DO_FINISH) ||
           times(row, DO_LOG_DEFERRED);
}

/* Every state, input and set of conditions */

typedef struct {
    OpState from;
    OpInput input;
    unsigned conditions;
    const OpTransition *row; /* NULL if it is refused */
} Case;

static void for_every_case(bool (*holds)(Case)) {
    for (OpState from = 0; from < STATE_COUNT; from++)
        for (OpInput input = 0; input < INPUT_COUNT; input++)
            for (unsigned conditions = 0; conditions < CONDITIONS_END; conditions++)
                if (!holds((Case){from, input, conditions, op_transition(from, input, conditions)}))
                    cr_assert_fail("not for an op that is %s, given %s, under conditions %#x",
                                   state_names[from], input_names[input], conditions);
}

static bool starts_only_with_leave(Case c) {
    if (!c.row)
        return true;
    bool starts = is_attempt(c.row->to) && !is_attempt(c.from);
    if (times(c.row, DO_START) != starts)
        return false;
    bool goes_on =
        starts || c.input == INPUT_ALLOWED || ONE_OF(c.row->to, STATE_BEHIND, STATE_ASKING, STATE_HELD);
    if (goes_on && (c.conditions & IF_RUN_ENDED))
        return false;
    if (!starts)
        return true;
    if ((c.row->to == STATE_WAITING) != ((c.conditions & IF_NO_WORKER) != 0))
        return false;
    if (c.input == INPUT_ALLOWED)
        return ONE_OF(c.from, STATE_NEW, STATE_BEHIND, STATE_QUEUED) && c.row->effects[0] == DO_PIN &&
               c.row->effects[1] == DO_LOG_GRANTED;
    if (c.input == INPUT_CONFIRMED)
        return ONE_OF(c.from, STATE_APPROVED, STATE_REQUEUED) && c.row->effects[0] == DO_LOG_GRANTED;
    return c.input == INPUT_RETRIED && c.from == STATE_REQUEUED && !(c.conditions & IF_RELEASES);
}

Test(machine, nothing_starts_before_its_decision_or_in_an_ended_run) {
    for_every_case(starts_only_with_leave);
}

static bool decision_is_kept(Case c) {
    return !c.row ||
           ((c.row->effects[0] == DO_PIN) == ONE_OF(c.input, INPUT_DENIED, INPUT_ASKED, INPUT_ALLOWED) &&
            (c.row->effects[0] == DO_MARK_DENIED) == ONE_OF(c.input, INPUT_REFUSED, INPUT_FORBIDDEN) &&
            times(c.row, DO_LOG_GIVEN) == ONE_OF(c.input, INPUT_APPROVED, INPUT_REJECTED, INPUT_RESOLVED));
}

Test(machine, a_decision_is_kept_with_what_it_was_made_on) {
    for_every_case(decision_is_kept);
}

/* Nothing but the call's own task would start one. */
static bool only_a_pause_queues(Case c) {
    bool inner = c.conditions & IF_INNER;
    if (c.row && ONE_OF(c.from, STATE_NEW, STATE_BEHIND) && c.input == INPUT_ALLOWED)
        return (c.row->to == STATE_QUEUED) == ((c.conditions & IF_RUN_PAUSED) != 0);
    return !c.row || !inner || c.input != INPUT_LOST || is_over(c.row->to);
}

Test(machine, a_pause_holds_back_new_ops_and_a_call_from_a_sandbox_is_never_requeued) {
    for_every_case(only_a_pause_queues);
}

/* A refusal of one of these would leave the op where it is. */
static bool is_heard(Case c) {
    bool approved = ONE_OF(c.from, STATE_APPROVED, STATE_REQUEUED);
    bool due = (ONE_OF(c.from, STATE_NEW, STATE_BEHIND, STATE_QUEUED) && c.input == INPUT_REFUSED) ||
               (c.from == STATE_NEW && c.input == INPUT_DEFERRED && (c.conditions & IF_STEP)) ||
               (ONE_OF(c.from, STATE_NEW, STATE_BEHIND, STATE_QUEUED, STATE_HELD) &&
                ONE_OF(c.input, INPUT_DENIED, INPUT_ASKED, INPUT_ALLOWED)) ||
               (approved && ONE_OF(c.input, INPUT_CONFIRMED, INPUT_FORBIDDEN)) ||
               (c.from == STATE_REQUEUED && c.input == INPUT_RETRIED && !(c.conditions & IF_RELEASES)) ||
               ((approved || ONE_OF(c.from, STATE_BEHIND, STATE_QUEUED, STATE_RUNNING)) &&
                c.input == INPUT_UNREADABLE) ||
               (is_attempt(c.from) && ONE_OF(c.input, INPUT_RETURNED, INPUT_ANSWERED, INPUT_UNSENT)) ||
               (is_attempt(c.from) && !is_to_stop(c.from) && ONE_OF(c.input, INPUT_OFFERED, INPUT_TAKEN));
    return c.row || !due || (c.conditions & IF_RUN_ENDED);
}

Test(machine, in_an_active_run_an_op_takes_the_inputs_that_it_waits_for) {
    for_every_case(is_heard);
}

static bool waits_for_its_person(Case c) {
    if (c.from == STATE_ASKING)
        return (c.row != NULL) == ONE_OF(c.input, INPUT_APPROVED, INPUT_REJECTED, INPUT_CANCELLED) &&
               (!c.row || (is_over(c.row->to) == (c.input != INPUT_APPROVED) && !is_attempt(c.row->to) &&
                           times(c.row, DO_CONTINUE_RUN) == 1 &&
                           times(c.row, DO_VOID_APPROVAL) == (c.input == INPUT_CANCELLED)));
    return !c.row || (c.input != INPUT_APPROVED && (c.row->to == STATE_ASKING) == (c.input == INPUT_ASKED) &&
                      times(c.row, DO_OPEN_APPROVAL) == (c.input == INPUT_ASKED) &&
                      !times(c.row, DO_CONTINUE_RUN) && !times(c.row, DO_VOID_APPROVAL));
}

Test(machine, an_op_that_asks_goes_on_only_by_approval_and_its_pause_always_ends) {
    for_every_case(waits_for_its_person);
}

static bool no_means_no(Case c) {
    return !c.row || !ONE_OF(c.input, INPUT_REFUSED, INPUT_DENIED, INPUT_REJECTED, INPUT_FORBIDDEN) ||
           (c.row->to == STATE_ENDED && !is_attempt(c.from));
}

Test(machine, every_kind_of_denial_ends_the_op) {
    for_every_case(no_means_no);
}

/* Whether a worker has an attempt is kept without an event, and a held request's event is its decision's. */
static bool change_has_event(Case c) {
    bool handover =
        c.row && is_attempt(c.from) && is_attempt(c.row->to) && is_to_stop(c.from) == is_to_stop(c.row->to);
    return !c.row || has_event(c.row) == !(handover || c.row->to == STATE_HELD);
}

Test(machine, every_change_has_its_event) {
    for_every_case(change_has_event);
}

static bool ends_once(Case c) {
    if (is_over(c.from))
        return c.from == STATE_UNKNOWN && c.input == INPUT_RESOLVED
                   ? c.row && c.row->to == STATE_RESOLVED && !times(c.row, DO_END) && !times(c.row, DO_FINISH)
                   : !c.row;
    return !c.row || (times(c.row, DO_END) + times(c.row, DO_FINISH) == is_over(c.row->to) &&
                      c.row->to != STATE_RESOLVED);
}

Test(machine, final_is_final) {
    for_every_case(ends_once);
}

static bool loss_is_said(Case c) {
    if (c.input != INPUT_LOST || !is_attempt(c.from))
        return c.input != INPUT_LOST || !c.row;
    bool granted = !ONE_OF(c.from, STATE_WAITING, STATE_WAITING_TO_STOP);
    return c.row && !is_attempt(c.row->to) &&
           (c.row->to == STATE_UNKNOWN) == (granted && (c.conditions & IF_EXTERNAL));
}

Test(machine, a_lost_attempt_that_may_have_reached_outside_is_unknown) {
    for_every_case(loss_is_said);
}

static bool step_waits_undecided_and_runs_once(Case c) {
    if (!c.row)
        return true;
    if (c.row->to == STATE_BEHIND || c.input == INPUT_DEFERRED)
        return c.from == STATE_NEW && c.row->to == STATE_BEHIND && c.input == INPUT_DEFERRED &&
               (c.conditions & IF_STEP) && !times(c.row, DO_PIN);
    if (c.from == STATE_BEHIND)
        return is_over(c.row->to) || c.row->effects[0] == DO_PIN;
    return !(c.conditions & IF_STEP) || c.input != INPUT_LOST || c.from == STATE_WAITING ||
           is_over(c.row->to);
}

Test(machine, a_step_is_decided_at_its_turn_and_is_never_repeated) {
    for_every_case(step_waits_undecided_and_runs_once);
}

static bool stop_is_heeded(Case c) {
    if (is_to_stop(c.from))
        return !c.row || (!ONE_OF(c.input, INPUT_OFFERED, INPUT_TAKEN) &&
                          (is_to_stop(c.row->to) || is_over(c.row->to)));
    if (c.input != INPUT_CANCELLED || is_over(c.from) || ONE_OF(c.from, STATE_NEW, STATE_HELD))
        return true;
    return c.row && (is_attempt(c.from) ? is_to_stop(c.row->to) && times(c.row, DO_SIGNAL_STOP)
                                        : c.row->to == STATE_ENDED);
}

Test(machine, any_stored_op_can_be_stopped_and_then_goes_no_further) {
    for_every_case(stop_is_heeded);
}

static bool nothing_is_left_behind(Case c) {
    if (!c.row)
        return !(is_attempt(c.from) && c.input == INPUT_REPORTED);
    bool attempt_over = is_attempt(c.from) && !is_attempt(c.row->to) && c.row->to != STATE_HELD;
    return (!attempt_over || times(c.row, DO_STOP_CHILDREN)) &&
           times(c.row, DO_WAKE) ==
               (ONE_OF(c.row->to, STATE_APPROVED, STATE_REQUEUED) || c.input == INPUT_REJECTED);
}

Test(machine, an_attempts_calls_end_with_it_and_an_op_that_can_start_is_woken) {
    for_every_case(nothing_is_left_behind);
}

Test(machine, every_row_is_taken_from_each_of_its_states) {
    for (const OpTransition *row = op_transitions; row < op_transitions + op_transition_count; row++)
        for (OpState from = 0; from < STATE_COUNT; from++)
            cr_assert(!(row->from >> from & 1) || op_transition(from, row->input, row->when) == row,
                      "an earlier row hides %s, given %s", state_names[from], input_names[row->input]);
}

/* Every path */

/* What an observer of the inputs knows. */
typedef struct {
    enum { UNDECIDED, PERMITTED, NEEDS_PERSON, NEEDS_CONFIRMING } leave;
    bool may_have_run; /* a worker may have had an attempt, and has not said that it stopped short */
    bool holds;        /* a request */
    bool told_to_stop;
    bool over;
} History;

typedef struct {
    OpRecord op;
    History history;
    const char *path;
} Walk;

typedef struct {
    bool paused, run_ended, no_worker, in_doubt;
} Weather;

#define expect(condition) \
    do { \
        if (!(condition)) \
            cr_assert_fail("%s after%s", #condition, walk->path); \
    } while (0)

static void observe(Walk *walk, const OpRecord *before, OpInput input, Weather weather) {
    History *history = &walk->history;
    const OpRecord *op = &walk->op;
    expect(!history->over || (input == INPUT_RESOLVED && op->status == before->status &&
                              op->reason == REASON_OUTCOME_UNKNOWN && !before->resolution));
    if (input == INPUT_ALLOWED) {
        expect(ONE_OF(history->leave, UNDECIDED, PERMITTED));
        history->leave = PERMITTED;
    } else if (input == INPUT_ASKED) {
        history->leave = NEEDS_PERSON;
    } else if (input == INPUT_APPROVED) {
        history->leave = NEEDS_CONFIRMING;
    } else if (input == INPUT_CONFIRMED && history->leave == NEEDS_CONFIRMING) {
        history->leave = PERMITTED;
    } else if (input == INPUT_HELD) {
        *history = (History){UNDECIDED, .holds = true, .told_to_stop = history->told_to_stop};
        expect(!op->approved && !op->approval_id);
    }
    if (op->attempt != before->attempt) {
        expect(op->attempt == before->attempt + 1 && op->status == STATUS_RUNNING);
        expect(history->leave == PERMITTED && !history->told_to_stop && !weather.run_ended);
        expect(!((op->external || op->session_id) && history->may_have_run));
        expect(!(history->may_have_run && before->attempt >= 3));
        history->may_have_run = !weather.no_worker;
    }
    if (ONE_OF(input, INPUT_OFFERED, INPUT_TAKEN))
        expect(!history->told_to_stop);
    if (ONE_OF(input, INPUT_OFFERED, INPUT_TAKEN, INPUT_ANSWERED, INPUT_RETURNED))
        history->may_have_run = input != INPUT_RETURNED;
    if (input == INPUT_LOST)
        expect((op->reason == REASON_OUTCOME_UNKNOWN) == (op->external && history->may_have_run));
    history->told_to_stop |= input == INPUT_CANCELLED;
    history->over = op->ended_at != 0;

    expect(op->status != STATUS_RUNNING || history->leave == PERMITTED);
    expect(op->status != STATUS_OK || input == INPUT_REPORTED);
    expect((op->lease_expires_at != 0) == (op->status == STATUS_RUNNING));
    expect(op->status == STATUS_UNSET || history->over == op_status_final(op->status));
}

/* False if the input is refused. */
static bool walk_on(Walk *walk, OpInput input, Weather weather) {
    Run run = {.state = weather.run_ended ? RUN_FINISHED : RUN_ACTIVE,
               .pending_approvals = weather.paused,
               .read_at = 1000};
    OpAttempt attempt = {NULL, "token", 15000, weather.no_worker, walk->history.holds};
    Result verdict = input != INPUT_REPORTED ? fail_plainly(REASON_CANCELLED)
                     : weather.in_doubt      ? fail_plainly(REASON_OUTCOME_UNKNOWN)
                                             : ok();
    OpChange change = {input, &attempt, verdict, .resolution = "happened", .actor = &(Actor){"ann", "ops"}};
    OpRecord before = walk->op;
    bool accepted = op_accepts(&walk->op, &run, &change);
    const OpTransition *row = op_step(&walk->op, &run, &change);
    expect(accepted == (row != NULL));
    if (!row) {
        expect(IDENTICAL(&before, &walk->op));
        return false;
    }
    walk->path = format("%s %s", walk->path, input_names[input]);
    expect(op_state(&walk->op) == row->to);
    if (times(row, DO_OPEN_APPROVAL))
        walk->op.approval_id = "apr";
    observe(walk, &before, input, weather);
    return true;
}

/* Nothing tells apart two counts of attempts beyond the fourth, so there is an end to these. */
static const char *place_of(const Walk *walk) {
    const OpRecord *op = &walk->op;
    const History *history = &walk->history;
    return format("%d %d %d %d %d %d %d %d %d%d%d%d", op_state(op), op->status,
                  op->external + 2 * (op->session_id != NULL), op->parent_id != NULL, op->approved,
                  op->waited, op->attempt < 4 ? (int)op->attempt : 4, history->leave, history->may_have_run,
                  history->holds, history->told_to_stop, history->over);
}

Test(machine, every_path_keeps_the_rules) {
    Map *seen = map_new_in(test_arena());
    LIST(Walk) walks = {0};
    for (int kind = 0; kind < 6; kind++)
        PUSH(test_arena(), &walks,
             (Walk){{.external = kind & 1,
                     .parent_id = kind & 2 ? "parent" : NULL,
                     .session_id = kind & 4 ? "default" : NULL},
                    .path = ""});
    uint32_t reached = 0;
    for (size_t i = 0; i < walks.count; i++) {
        reached |= UINT32_C(1) << op_state(&walks.items[i].op);
        for (OpInput input = 0; input < INPUT_COUNT; input++) {
            for (int bits = 0; bits < 16; bits++) {
                Walk next = walks.items[i];
                if (walk_on(&next, input, (Weather){bits & 1, bits & 2, bits & 4, bits & 8}) &&
                    !map_put(seen, bytes_of(place_of(&next)), seen))
                    PUSH(test_arena(), &walks, next);
            }
        }
    }
    cr_assert_eq(reached, (UINT32_C(1) << STATE_COUNT) - 1, "only the states %#x were reached", reached);
}

/* What an executor's report amounts to */

static OpRecord after_report(bool external, Reason stop, const Run *run, const OpReport *report) {
    OpRecord op = {.status = STATUS_RUNNING, .attempt = 1, .external = external, .cancel_reason = stop};
    OpChange change = op_judge(&op, run, report);
    if (!op_step(&op, run, &change))
        cr_assert_fail("a report of %s was refused", reason_name(report->verdict.reason));
    return op;
}

Test(machine, every_report_ends_its_attempt_and_doubt_about_the_outside_is_never_hidden) {
    const Run runs[] = {
        {.state = RUN_ACTIVE}, {.state = RUN_FINISHED}, {.state = RUN_FAILED, .revoked = "key"}};
    for (Reason reason = REASON_UNSET; reason < REASON_COUNT; reason++) {
        bool doubt = ONE_OF(reason, REASON_OUTCOME_UNKNOWN, REASON_WORKER_LOST, REASON_LEASE_LAPSED,
                            REASON_EVIDENCE_INVALID);
        for (unsigned bits = 0; bits < 16 * COUNT(runs); bits++) {
            const Run *run = &runs[bits / 16];
            bool external = bits & 1, stopping = bits & 2 || run->state != RUN_ACTIVE;
            OpReport report = {{reason}, .sandboxed = bits & 4, .held = bits & 8};
            OpRecord op = after_report(external, stopping ? REASON_CANCELLED : REASON_OK, run, &report);
            OpState state = op_state(&op);
            bool kept = !is_attempt(state) && (!stopping || is_over(state)) &&
                        !(external && state == STATE_REQUEUED) &&
                        (!(external && doubt) || state == STATE_UNKNOWN) &&
                        (op.status != STATUS_OK || (reason == REASON_OK && !run->revoked && !report.held)) &&
                        (state != STATE_HELD || (reason == REASON_OK && report.held));
            if (!kept)
                cr_assert_fail("%s, case %#x: the op is %s", reason_name(reason), bits, state_names[state]);
        }
    }
}

Test(machine, a_reason_gives_its_status) {
    const struct {
        Reason reason;
        OpStatus status;
    } cases[] = {{REASON_OK, STATUS_OK},
                 {REASON_VENDOR_TIMEOUT, STATUS_TIMEOUT},
                 {REASON_PATH_NOT_WRITABLE, STATUS_DENIED},
                 {REASON_TOO_LARGE, STATUS_DENIED},
                 {REASON_GRANT_REPLAYED, STATUS_FAILED},
                 {REASON_PROXY_ONLY_UNAVAILABLE, STATUS_FAILED},
                 {REASON_UNSET, STATUS_FAILED}};
    const Run run = {.state = RUN_ACTIVE};
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_assert_eq(after_report(false, REASON_OK, &run, &(OpReport){{cases[i].reason}, true}).status,
                     cases[i].status, "%s", reason_name(cases[i].reason));
    cr_assert_eq(after_report(false, REASON_OK, &run, &(OpReport){{REASON_TOO_LARGE}}).status, STATUS_FAILED);
}

/* The diagram */

static const char *label_of(const OpTransition *row) {
    const char *label = input_names[row->input];
    for (size_t i = 0; i < COUNT(condition_names); i++)
        if (row->when & condition_names[i].condition)
            label = format("%s (%s)", label, condition_names[i].name);
    return label;
}

static const char *diagram(void) {
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    buffer_append_text(&text, "\n```mermaid\nstateDiagram-v2\n    [*] --> new\n");
    for (OpState from = 0; from < STATE_COUNT; from++) {
        for (OpState to = 0; to < STATE_COUNT; to++) {
            Texts labels = {0};
            for (const OpTransition *row = op_transitions; row < op_transitions + op_transition_count; row++)
                if (row->from >> from & 1 && row->to == to && from != to)
                    PUSH(test_arena(), &labels, label_of(row));
            if (labels.count > 0)
                buffer_printf(&text, "    %s --> %s: %s\n", state_names[from], state_names[to],
                              texts_join(test_arena(), labels, ", "));
        }
    }
    buffer_append_text(&text, "```\n");
    return buffer_take(&text, test_arena()).data;
}

Test(machine, the_diagram_in_the_docs_is_the_table) {
    const char *opening = "<!-- op states: generated -->", *closing = "<!-- op states: end -->";
    const char *page = read_file(source_path("docs/auditing.md"));
    const char *start = strstr(page, opening), *end = strstr(page, closing);
    cr_assert(start && end > start, "docs/auditing.md lacks its markers");
    const char *wanted = format("%.*s%s%s%s", (int)(start - page), page, opening, diagram(), end);
    if (getenv("CAPGATE_REWRITE_DOCS"))
        write_file(source_path("docs"), "auditing.md", wanted);
    cr_assert(text_equal(read_file(source_path("docs/auditing.md")), wanted),
              "The diagram is out of date. Run: CAPGATE_REWRITE_DOCS=1 scripts/test unit-gateway diagram");
}
