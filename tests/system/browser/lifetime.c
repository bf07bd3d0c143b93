/* How sessions end, and that they stay on their worker whichever gateway has the step. */
#include "tests/support/shop.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#define OK "{'status':'ok'}"
#define CLEANED \
    "'evidence':{'cleanup':{'processTreeReaped':true,'cgroupRemoved':true,'workspaceTornDown':true," \
    "'quotaReleased':true}}"

/* Kills those of the stack's own descendants whose command line has this. */
static size_t kill_within(pid_t parent, const char *word) {
    size_t killed = 0;
    Texts threads = {0};
    Bytes text, child;
    if (succeeded(file_read(test_arena(), format("/proc/%d/cmdline", parent), MIB, &text)) &&
        bytes_contains(text, bytes_of(word)))
        return kill(parent, SIGKILL) == 0;
    ignore(directory_list_at(test_arena(), -1, format("/proc/%d/task", parent), &threads));
    for (size_t i = 0; i < threads.count; i++) {
        if (failed(file_read(test_arena(), format("/proc/%d/task/%s/children", parent, threads.items[i]), MIB,
                             &text)))
            continue;
        while (bytes_split(&text, ' ', &child) && child.size)
            killed += kill_within((pid_t)strtol(child.data, NULL, 10), word);
    }
    return killed;
}

Test(lifetime, a_session_closes_with_its_run) {
    Shop *shop = shop_enter(NULL, NULL, NULL);
    assert_json(shop_visit(shop, "/"), OK);
    cr_assert_not(json_get(agent_call(shop->agent, "POST", "/finish", "{}"), "problem"));
    Json *closed = stack_await_event(shop->stack, "{'type':'browser.closed'}");
    assert_json(closed,
                "{'cause':'run_ended','sessionId':'default','artifacts':[{'kind':'trace'}]," CLEANED "}");
    assert_json(capgate(shop->stack, "artifacts", "get", text_at(closed, "/artifacts/0/id")).lines,
                "[{'action':'navigate'}]");
}

Test(lifetime, crashes_are_named) {
    setenv("CAPGATE_BROWSERS", "1", 1);
    Shop *shop = shop_enter(stack_private((Texts){0}), NULL, NULL);
    pid_t stack = background_pid(shop->stack->dev);
    assert_json(shop_visit(shop, "/"), OK);
    assert_json(shop_step(shop, "'action':'navigate','sessionId':'more','url':'%s'", shop->site),
                "{'reason':'browser_unavailable'}");

    cr_assert_gt(kill_within(stack, "--type=renderer"), 0);
    assert_json(shop_step(shop, "'action':'read'"),
                "{'status':'failed','reason':'browser_crashed','evidence':{'sessionOpen':true}}");
    assert_json(shop_visit(shop, "/"), "{'status':'ok','result':{'title':'Shop'}}");

    cr_assert_gt(kill_within(stack, "--remote-debugging-pipe"), 0);
    assert_json(shop_step(shop, "'action':'read'"),
                "{'reason':'browser_crashed','artifacts':[{'kind':'trace'}]," CLEANED "}");
    assert_json(shop_visit(shop, "/"), "{'status':'ok','result':{'title':'Shop'}}");
}

Test(lifetime, an_idle_session_closes) {
    Shop *shop = shop_enter(stack_private(TEXTS("--supervisor-flag=--browser-idle=1s")), NULL, NULL);
    assert_json(shop_visit(shop, "/"), OK);
    assert_json(stack_await_event(shop->stack, "{'type':'browser.closed','cause':'idle'}"), "{" CLEANED "}");
    assert_json(shop_step(shop, "'action':'read'"), "{'reason':'browser_closed'}");
}

Test(lifetime, a_full_disk_is_named_and_a_session_lost_with_its_worker_is_recorded) {
    skip_unless(unshare(CLONE_NEWNS) == 0, "root, to make namespaces");
    Stack stack = {stack_directory(scratch_folder()), "demo", scratch_folder()};
    const char *disk = format("%s/supervisor", stack.directory), *filler = format("%s/filler", disk);
    assert_ok(directory_make(disk, 0711));
    cr_assert(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
              mount("tmpfs", disk, "tmpfs", 0, "size=32m,mode=711") == 0);
    stack_start(&stack, (Texts){0});
    Shop *shop = shop_enter(&stack, NULL, NULL);
    assert_json(shop_step(shop, "'action':'navigate','sessionId':'tidy','url':'%s'", shop->site), OK);
    assert_json(shop_step(shop, "'action':'close','sessionId':'tidy'"), OK);
    assert_json(shop_visit(shop, "/"), OK);

    /* One page is left, so the screenshot breaks off part of the way. */
    int fd = open(filler, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    off_t size = 0;
    while (fallocate(fd, 0, size, 4 * KIB) == 0)
        size += 4 * KIB;
    cr_assert(ftruncate(fd, size - 4 * KIB) == 0 && close(fd) == 0);
    Json *line = shop_visit(shop, "/");
    assert_json(line, "{'reason':'browser_unavailable','artifacts':[],'evidence':{'sessionOpen':true}}");
    assert_mentions(text_at(line, "/message"), "disk is full");
    cr_assert_eq(unlink(filler), 0);
    assert_json(shop_step(shop, "'action':'read'"), "{'status':'ok','result':{'title':'Shop'}}");

    stack_signal(&stack, "worker", SIGKILL);
    assert_json(stack_await_event(&stack, "{'type':'browser.closed','cause':'worker_lost'}"),
                "{'sessionId':'default','runId':'%s','reason':'worker_lost'}", shop->agent->run);
    cr_assert_str_eq(stack_sql(&stack, "select count(*) from events where type = 'browser.closed'"), "2");
    assert_json(shop_step(shop, "'action':'read'"), "{'reason':'browser_closed'}");
    stack_stop(&stack, SIGTERM);
    cr_assert_eq(umount2(disk, MNT_DETACH), 0);
}

/* A trigger holds the session's row back until the run has been cancelled. */
Test(lifetime, a_step_that_is_stopped_before_it_is_sent_leaves_no_session_to_be_lost) {
    Shop *shop = shop_enter(stack_private((Texts){0}), NULL, NULL);
    const Stack *stack = shop->stack;
    stack_sql(stack, "CREATE TABLE gate (); GRANT SELECT ON gate TO PUBLIC;"
                     "CREATE FUNCTION await_gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
                     " WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP;"
                     " RETURN NEW; END $$;"
                     "CREATE TRIGGER held BEFORE INSERT ON browser_sessions"
                     " FOR EACH ROW EXECUTE FUNCTION await_gate()");
    agent_send(shop->agent, "step",
               format("{'op':'browser_step','args':{'action':'navigate','url':'%s'}}", shop->site));
    assert_eventually(*stack_sql(stack, "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"));
    assert_exit(capgate(stack, "runs", "cancel", shop->agent->run), 0);
    stack_sql(stack, "INSERT INTO gate DEFAULT VALUES");
    assert_eventually(text_equal(stack_sql(stack, "SELECT count(*) FROM ops WHERE ended_at IS NULL"), "0"));
    assert_eventually(text_equal(stack_sql(stack, "SELECT count(*) FROM browser_sessions"), "0"));
}
