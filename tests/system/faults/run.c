/* The fault run. With CAPGATE_FAULTS=N, as scripts/faults sets it, it deals N faults and some long outages;
 * otherwise each fault once. CAPGATE_FAULTS_SEED fixes their order, targets and lengths, and each client's
 * ops. */
#include "tests/support/vendors.h"
#include "tests/system/faults/trial.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static const struct {
    const char *name;
    Check *check;
} guarantees[] = {
    {"every acknowledged op has exactly one final result", check_results},
    {"no vendor write happened twice or without a committed decision", check_payments},
    {"nothing that was reported as failed took effect", check_failures},
    {"no approval was lost", check_approvals},
    {"every artifact matches its hash", check_artifacts},
    {"the ledger verifies", check_ledger},
    {"no secret leaked", check_secrets},
    {"no step ran twice or unawares in a new session, and none lost its files", check_sessions},
    {"no process, mount, cgroup or file leaked", check_leftovers},
};

static uint64_t setting(const char *variable, uint64_t fallback) {
    const char *value = getenv(variable);
    return value ? strtoull(value, NULL, 10) : fallback;
}

static Texts breaches_of(Trial *trial, Check *check) {
    Texts breaches = {0};
    check(trial, &breaches);
    return breaches;
}

/* No daemon may have ended by itself, and both kinds of op must succeed again, as must each caller. */
static void await_progress(Trial *trial) {
    const Load *load = trial->load;
    size_t programs = load->programs_run, payments = load->payments_made;
    const Caller *callers = trial->callers->each;
    size_t successes[] = {callers[0].successes, callers[1].successes};
    Daemons daemons = cluster_daemons(trial->cluster);
    assert_eventually(load->programs_run > programs + 1 && load->payments_made > payments);
    for (size_t i = 0; i < COUNT(successes); i++)
        assert_eventually(callers[i].successes > successes[i]);
    for (size_t i = 0; i < daemons.count; i++)
        assert_ok(daemon_check(test_loop(), daemons.items[i]));
}

/* From a deck that is shuffled anew whenever it runs out. */
static void deal_faults(Trial *trial, size_t count) {
    bool long_run = count > 0;
    size_t *deck = NEW_ARRAY(test_arena(), size_t, fault_count), cards = 0;
    for (size_t i = 0; i < fault_count; i++)
        if (long_run || !faults[i].slow)
            deck[cards++] = i;
    int64_t began = monotonic_ms();
    for (size_t dealt = 0; cards > 0 && dealt < (long_run ? count : cards); dealt++) {
        size_t top = dealt % cards, drawn = top + random_below(&trial->random, cards - top);
        size_t card = deck[drawn], which = random_below(&trial->random, PAIR);
        deck[drawn] = deck[top];
        deck[top] = card;
        int64_t outage_ms = 100 + (int64_t)random_below(&trial->random, 600);
        if (long_run && random_below(&trial->random, 6) == 0)
            outage_ms += (LEASE_SECONDS + 2) * SECOND_MS;
        await_progress(trial);
        fprintf(stderr, "%s %4ld s  fault %zu: %s, for %ld ms\n", time_text(wall_ms()).text,
                (monotonic_ms() - began) / SECOND_MS, dealt + 1, faults[card].name, outage_ms);
        faults[card].strike(trial, which, outage_ms);
    }
    await_progress(trial);
}

/* Spare sandboxes would pass for leftovers, so the supervisor that keeps some is started afresh. */
static void await_rest(Trial *trial) {
    Daemon *supervisor = &trial->cluster->workers[WITH_SPARES].supervisor;
    daemon_stop(test_loop(), supervisor);
    assert_ok(daemon_start(supervisor));
    int64_t deadline = monotonic_ms() + 30 * SECOND_MS;
    while (breaches_of(trial, check_leftovers).count > 0 && monotonic_ms() < deadline)
        task_sleep(test_loop(), 500);
    assert_eventually(
        text_equal(stack_sql(trial->cluster->stack, "select count(*) from pending_events"), "0"));
}

static void print_counts(const Trial *trial) {
    for (size_t i = 0; i < COUNT(trial->callers->each); i++) {
        const Caller *caller = &trial->callers->each[i];
        fprintf(stderr, "capgate %s: %zu calls, %zu ok; %zu answers were `pending`\n", caller->name,
                caller->calls.count, caller->successes, caller->pendings);
    }
    fprintf(
        stderr,
        "%zu acknowledged ops in %zu runs; %zu vendor writes, %zu looked up on arrival; %zu checkpoints "
        "kept\n%s\n",
        trial->load->ops.count, trial->load->runs.count, map_count(trial->bank->payments),
        trial->bank->looked_up, trial->checkpoints.count,
        stack_sql(trial->cluster->stack,
                  "select format('%7s %s', count, what) from ("
                  "(select count(*), concat_ws(' ', op, status, reason) what from ops group by 2 order by 2)"
                  " union all select count(*), 'ops dispatched again' from ops where attempt > 1"
                  " union all select count(*), 'steps in a session that was open already' from ops"
                  " where status = 'ok' and session_opened between 1 and number - 1"
                  " union all (select count(*), 'sessions closed as ' || (convert_from(body, 'UTF8')::json"
                  " ->> 'cause') from events where type = 'session.closed' group by 2 order by 2)"
                  " union all select count(*), 'approvals' from approvals"
                  " union all select count(*), 'artifacts' from artifacts"
                  " union all select count(*), 'events' from events) counts"));
}

static void assert_caught(Trial *trial, Check *check, const char *part) {
    assert_mentions(texts_join(test_arena(), breaches_of(trial, check), "\n"), part);
}

static void tamper(Trial *trial, const char *sql, Check *check, const char *part) {
    stack_sql(trial->cluster->stack, format("set session_replication_role = replica; %s", sql));
    assert_caught(trial, check, part);
}

static void pay_behind_the_gateway(const char *order) {
    assert_exit(run("curl", "--silent", "--noproxy", "*", format("http://127.0.0.1:%d/pay", VENDOR_PORT),
                    "--data", quoted("%s", order)),
                0);
}

/* A caller's first call is a payment that is denied, and its second an append. */
static void assert_a_false_failure_is_caught(Trial *trial, const Caller *caller) {
    Told *denied = caller->calls.items[0], *appended = caller->calls.items[1];
    pay_behind_the_gateway(format("{'reference':'%s'}", denied->reference));
    assert_caught(trial, check_failures, format("%s was paid, but", denied->reference));
    appended->line = json("{'status':'failed','reason':'unavailable'}");
    assert_caught(trial, check_failures, format("%s was appended, but", appended->reference));
}

/* On steps made up for a run of their own, since a short run may have no two in one session. */
static void assert_false_steps_are_caught(Trial *trial) {
    const char *const printed[] = {"a\\n", "b\\nb\\n"};
    for (size_t i = 0; i < COUNT(printed); i++) {
        SentOp *op = NEW(test_arena(), SentOp);
        *op = (SentOp){"made-up", format("%c", printed[i][0]), .output = hash_of(BYTES("")), .is_step = true,
                       .line = json("{'status':'ok','result':{'stdout':'%s'}}", printed[i])};
        PUSH(test_arena(), &trial->load->ops, op);
    }
    assert_caught(trial, check_sessions, "made-up/b ran in a session without a");
    assert_caught(trial, check_sessions, "made-up/b ran 2 times");
    assert_caught(trial, check_sessions, "the file of made-up/a");
}

/* Breaks each guarantee for real, so that a check which has gone blind is noticed. */
static void assert_each_check_can_fail(Trial *trial) {
    const Stack *stack = trial->cluster->stack;
    const SentOp *paid = NULL;
    for (size_t i = 0; i < trial->load->ops.count && !paid; i++)
        if (trial->load->ops.items[i]->payment && op_ended_as(trial->load->ops.items[i], "ok"))
            paid = trial->load->ops.items[i];
    cr_assert(paid);
    pay_behind_the_gateway(format("{'run':'%s','reference':'%s'}", paid->run, path_base(paid->payment)));
    assert_caught(trial, check_payments, "was paid 2 times");
    pay_behind_the_gateway(format("{'run':'%s','reference':'unheard-of'}", paid->run));
    assert_caught(trial, check_payments, "without a committed decision");
    for (size_t i = 0; i < COUNT(trial->callers->each); i++)
        assert_a_false_failure_is_caught(trial, &trial->callers->each[i]);

    tamper(trial,
           "delete from approval_votes where number = (select min(number) from approval_votes"
           " where approval_id in (select approval_id from ops where tool = 'pay_large'))",
           check_approvals, "should be");
    tamper(trial, "update blobs set content = set_byte(content, 0, 33) where size = 20000", check_artifacts,
           "does not download");
    tamper(trial, "update events set body = set_byte(body, 2, 120) where org = 'demo' and position = 7",
           check_ledger, "position 7");
    tamper(trial, "update events set op_id = 'op-1' where op_id = 'op-0'", check_results, "not one request");
    tamper(trial, "update ops set result = '{}' where id = 'op-2'", check_results, "another result");
    write_file(stack->directory, "logs/careless.log", CANARY);
    assert_caught(trial, check_secrets, "careless.log");
    write_file(trial->cluster->workers[0].disk, "supervisor/work/forgotten/file", "");
    assert_caught(trial, check_leftovers, "folders (1)");
    Background *stray = background_start(TEXTS("sleep", "600"), (Texts){0});
    assert_caught(trial, check_leftovers, "a process is left");
    background_finish(stray, SIGTERM);
    assert_false_steps_are_caught(trial);
    tamper(trial, "delete from events where type = 'session.closed'", check_sessions, "not in the ledger");
}

Test(run, every_guarantee_holds_through_every_fault) {
    uint64_t seed = setting("CAPGATE_FAULTS_SEED", 1), count = setting("CAPGATE_FAULTS", 0);
    Trial trial = {cluster_start(), .random = {seed}};
    fprintf(stderr, "Seed %lu. The daemons' logs are in %s/logs\n", seed, trial.cluster->stack->directory);
    for (size_t i = 0; i < PAIR; i++)
        trial.idle[i] = supervisor_footprint(&trial.cluster->workers[i]);
    trial.bank = bank_start(trial.cluster, random_next(&trial.random));
    trial.callers = callers_start(trial.cluster->stack, random_next(&trial.random));
    trial.load = load_start(trial.cluster->stack, random_next(&trial.random));
    deal_faults(&trial, count);
    load_stop(trial.load);
    callers_stop(trial.callers);
    await_rest(&trial);
    print_counts(&trial);
    for (size_t i = 0; i < COUNT(guarantees); i++) {
        Texts breaches = breaches_of(&trial, guarantees[i].check);
        fprintf(stderr, "%s: %s\n", breaches.count ? "BROKEN" : "holds", guarantees[i].name);
        for (size_t k = 0; k < breaches.count && k < 40; k++)
            fprintf(stderr, "  %s\n", breaches.items[k]);
        cr_expect(breaches.count == 0, "%zu breaches, such as: %s", breaches.count, breaches.items[0]);
    }
    assert_each_check_can_fail(&trial);
    cluster_stop(trial.cluster);
}
