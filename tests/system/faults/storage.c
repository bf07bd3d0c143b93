/* Storage that is full or refuses: the caller is told at once, and told why. */
#include "lib/net/s3.h"
#include "tests/support/approvals.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>

static void resize(const char *disk, const char *size) {
    cr_assert_eq(mount(NULL, disk, NULL, MS_REMOUNT, format("size=%s", size)), 0);
}

/* Blobs go on a small disk of their own. */
static Stack *stack_with_disk(const char *disk) {
    skip_unless(unshare(CLONE_NEWNS) == 0, "root, to make namespaces");
    cr_assert(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
              mount("tmpfs", disk, "tmpfs", 0, "size=4m") == 0);
    Stack *stack = stack_private(
        TEXTS("--gateway-flag=--blob-sweep-interval=200ms", "--postgres-setting=autovacuum=off"));
    assert_exit(run("chown", "--reference", format("%s/postgres/data", stack->directory), disk), 0);
    stack_sql(stack, format("create tablespace small location '%s'", disk));
    stack_sql(stack, "alter table blobs set tablespace small; alter table chunks set tablespace small");
    return stack;
}

static const char *noise_file(const char *size) {
    const char *path = format("%s/noise", scratch_folder());
    assert_exit(run("dd", "if=/dev/urandom", format("of=%s", path), format("bs=%s", size), "count=1",
                    "iflag=fullblock"),
                0);
    return path;
}

static const char *noise_op(int size, const char *network) {
    return format("{'op':'exec_argv','args':{'network':'%s','argv':['/usr/bin/python3','-c',"
                  "'import os; open(\\'output/noise\\', \\'wb\\').write(os.urandom(%d))']}}",
                  network, size);
}

Test(storage, a_full_disk_fails_what_can_be_done_again_and_keeps_what_cannot) {
    const char *disk = scratch_folder(), *large = noise_file("16M");
    Stack *stack = stack_with_disk(disk);
    stack_apply(stack,
                "{'sandboxModes':['workspace-write','network-proxy-only'],'networkPolicy':'allowlist','"
                "allowedDomains':['"
                "vendor.example']}",
                NULL);
    Agent *agent = agent_start(stack);

    assert_command_fails(capgate(stack, "run", "--in", large), "storage_full");
    assert_mentions(read_file(format("%s/logs/gateway.log", stack->directory)), "disk is full");
    assert_eventually(text_equal(stack_sql(stack, "select count(*) from chunks"), "0"));

    /* Outputs that are stored ahead of the result, and outputs that commit with it. */
    const int sizes[] = {8 * MIB, 200 * KIB};
    for (size_t i = 0; i < COUNT(sizes); i++)
        assert_json(agent_op(agent, noise_op(sizes[i], "off")),
                    "{'status':'failed','reason':'storage_full'}");
    assert_json(agent_call(agent, "GET", "/files", NULL), "{'files':[]}");
    assert_json(agent_op(agent, noise_op(8 * MIB, "allowlist")),
                "{'status':'failed','reason':'outcome_unknown'}");

    const char *log = format("%s/logs/postgres.log", stack->directory);
    size_t logged = strlen(read_file(log));
    agent_send(agent, "kept", noise_op(200 * KIB, "allowlist"));
    assert_eventually(mentions(read_file(log) + logged, "No space left"));
    resize(disk, "64m");
    assert_json(agent_await(agent, "kept"), "{'status':'ok','artifacts':[{'path':'output/noise'}]}");
    assert_exit(capgate(stack, "run", "--in", large), 0);
    stack_stop(stack, SIGTERM);
    cr_assert_eq(umount2(disk, MNT_DETACH), 0);
}

typedef struct {
    const Agent *agent;
    bool done;
} Chatter;

static void chatter(void *context) {
    const Chatter *talk = context;
    assert_eventually(json_get(agent_call(talk->agent, "GET", "", NULL), "state") && talk->done);
}

Test(storage, an_upload_that_keeps_failing_ends_although_other_calls_succeed) {
    Stack *stack = stack_org(NULL, NULL);
    Chatter talk = {agent_start(stack)};
    talk.agent->runner->remote.patience_ms = 3 * SECOND_MS;
    stack_sql(
        stack,
        format("create function starve() returns trigger language plpgsql as $$ begin raise out_of_memory;"
               " end $$; create trigger starve before insert on blobs for each row when (new.org = '%s')"
               " execute function starve()",
               stack->org));
    TaskGroup group = {0};
    task_group_spawn(test_loop(), &group, chatter, &talk);
    assert_json(agent_upload(talk.agent, "input/data", "", "data"), "{'problem':'unavailable'}");
    talk.done = true;
    task_group_wait(test_loop(), &group);
}

Test(storage, only_an_object_store_that_may_recover_is_asked_again) {
    Receiver *store = receiver_start();
    S3Options options = {format("%s/bucket", store->url), "us-east-1",
                         write_file(scratch_folder(), "credentials.json",
                                    quoted("{'AccessKeyId':'tester','SecretAccessKey':'secret'}"))};
    S3 *s3 = NULL;
    assert_ok(s3_open(test_loop(), test_arena(), &options, &s3));
    Bytes content = BYTES("content");
    store->answers = TEXTS("507", "403", "503");
    assert_fails(s3_put(s3, "key", content, hash_of(content)), REASON_STORAGE_FULL, "is full");
    assert_fails(s3_put(s3, "key", content, hash_of(content)), REASON_STORAGE_REFUSED, "403");
    assert_ok(s3_put(s3, "key", content, hash_of(content)));
    cr_assert_eq(json_count(store->requests), 4);
    s3_close(s3);
}
