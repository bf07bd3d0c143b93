/* Holds what the clients were told and what the bank saw against what the cluster has kept. */
#include "tests/support/vendors.h"
#include "tests/system/faults/trial.h"

#include <fcntl.h>

#define BREACH(...) PUSH(test_arena(), breaches, format(__VA_ARGS__))
#define EACH_OP(op) \
    for (SentOp **at = trial->load->ops.items, *op; \
         at < trial->load->ops.items + trial->load->ops.count && (op = *at); at++)

#define EACH_CALLER(caller) \
    for (const Caller *caller = trial->callers->each; \
         caller < trial->callers->each + COUNT(trial->callers->each); caller++)

/* Each row that the query finds is a breach. */
static void forbid(const Trial *trial, Texts *breaches, const char *what, const char *query) {
    Bytes rest = bytes_of(stack_sql(trial->cluster->stack, query));
    for (Bytes row; rest.size > 0 && bytes_split(&rest, '\n', &row);)
        BREACH("%s: %.*s", what, BYTES_FORMAT(row));
}

/* The JSON in each row's second column, by the text in its first. */
static Map *fetch(const Trial *trial, const char *query) {
    Map *found = map_new_in(test_arena());
    Bytes rest = bytes_of(stack_sql(trial->cluster->stack, query));
    for (Bytes row, key; rest.size > 0 && bytes_split(&rest, '\n', &row) && bytes_split(&row, '|', &key);) {
        Json *value = NULL;
        if (succeeded(json_parse(test_arena(), row, &value)))
            map_put(found, key, value);
    }
    return found;
}

static Bytes key_of(const SentOp *op) {
    return bytes_of(format("%s/%s", op->run, op->id));
}

static bool ended_rightly(const Json *line, const char *refusal) {
    const char *reason = json_get_text(line, "reason");
    Texts excuses = TEXTS("lease_lapsed", "worker_lost", "worker_unavailable", "unavailable", "overloaded",
                          "outcome_unknown", "idempotency_unresolved", "connection_failed",
                          "connection_reset", "vendor_timeout");
    return refusal ? line_says(line, refusal) : line_says(line, "ok") || texts_contain(excuses, reason);
}

static int times_listed(const char *list, char separator, const char *wanted) {
    int times = 0;
    for (Bytes rest = bytes_of(list ? list : ""), word;
         rest.size > 0 && bytes_split(&rest, separator, &word);)
        times += bytes_is(word, wanted);
    return times;
}

static int times_appended(const Caller *caller, const Told *told) {
    return times_listed(caller->journal, ' ', told->reference);
}

static void check_caller(const Caller *caller, Texts *breaches) {
    if (caller->exit.exit_code != 0)
        BREACH("capgate %s exited with %d: %.600s", caller->name, caller->exit.exit_code, caller->exit.err);
    for (size_t i = 0; i < caller->calls.count; i++) {
        const Told *told = caller->calls.items[i];
        if (!ended_rightly(told->line, told->refusal))
            BREACH("%s ended as no fault explains: %.600s", told->reference, shown(told->line));
        else if (!told->pays && line_says(told->line, "ok") && times_appended(caller, told) != 1)
            BREACH("%s is ok, and was appended %d times", told->reference, times_appended(caller, told));
    }
}

void check_results(Trial *trial, Texts *breaches) {
    const Load *load = trial->load;
    for (size_t i = 0; i < load->complaints.count; i++)
        BREACH("a client gave up on %s", load->complaints.items[i]);
    Map *stored = fetch(trial, "select run_id || '/' || id, convert_from(result, 'UTF8') from ops");
    EACH_OP(op) {
        if (!op->line)
            BREACH("%s never had a final result", key_of(op).data);
        else if (!map_get(stored, key_of(op)) || !json_same(map_get(stored, key_of(op)), op->line))
            BREACH("%s has another result than its client was given", key_of(op).data);
        else if (!ended_rightly(op->line, op->refusal) && !(op->is_step && op_ended_as(op, "session_closed")))
            BREACH("%s ended as no fault explains: %.600s", key_of(op).data, shown(op->line));
    }
    EACH_CALLER(caller) {
        check_caller(caller, breaches);
    }
    forbid(trial, breaches, "not one request and one result in the ledger",
           "select o.run_id, o.id from ops o left join events e on (e.run_id, e.op_id) = (o.run_id, o.id),"
           " lateral (select convert_from(e.body, 'UTF8')::json ->> 'resultHash' as hash) result"
           " group by o.org, o.run_id, o.id having count(distinct hash) <> 1"
           " or count(hash) <> count(distinct e.type) filter (where hash is not null)"
           " or min(hash) is distinct from 'sha256:' || encode(sha256(o.salt || o.result), 'hex')"
           " or count(*) filter (where e.type = 'capability.requested') <> 1");
    Map *journals =
        fetch(trial, "select run_id, to_json('sha256:' || encode(content_hash, 'hex'))"
                     " from workspace_files where path = 'output/journal' and to_version is null");
    for (size_t i = 0; i < load->runs.count; i++) {
        const SentRun *sent = load->runs.items[i];
        if (!text_equal(json_text(map_get(journals, bytes_of(sent->id))),
                        *sent->journal ? hash_text(hash_of(bytes_of(sent->journal))).text : NULL))
            BREACH("the journal of %s does not hold each append once", sent->id);
    }
}

static bool may_have_happened(const Json *line) {
    return line_says(line, "ok") || line_says(line, "outcome_unknown") || line_says(line, "pending");
}

/* The line that admits to each payment, by its key at the bank. */
static Map *admitted_payments(const Trial *trial) {
    Map *lines = map_new_in(test_arena());
    EACH_OP(op) {
        if (op->payment && may_have_happened(op->line))
            map_put(lines, bytes_of(op->payment), (void *)op->line);
    }
    EACH_CALLER(caller) {
        for (size_t i = 0; i < caller->calls.count; i++) {
            const Told *told = caller->calls.items[i];
            if (told->pays && may_have_happened(told->line))
                map_put(lines, bytes_of(told->reference), (void *)told->line);
        }
    }
    return lines;
}

void check_payments(Trial *trial, Texts *breaches) {
    Map *granted =
        fetch(trial, "select run_id || '/' || op_id, 1 from events where type = 'capability.granted'");
    Map *admitted = admitted_payments(trial);
    if (2 * trial->bank->looked_up < map_count(trial->bank->payments))
        BREACH("the bank could look up the decisions of only %zu payments", trial->bank->looked_up);
    for (MapCursor at = {0}; map_next(admitted, &at);)
        if (line_says(at.value, "ok") && !map_get(trial->bank->payments, at.key))
            BREACH("%.*s is ok, but never reached the bank", BYTES_FORMAT(at.key));
    for (MapCursor at = {0}; map_next(trial->bank->payments, &at);) {
        const Payment *payment = at.value;
        const Json *line = map_get(admitted, at.key);
        if (payment->arrivals > 1)
            BREACH("%.*s was paid %d times", BYTES_FORMAT(at.key), payment->arrivals);
        if (payment->undecided ||
            (line && !map_get(granted, bytes_of(format("%s/%s", json_get_text(line, "runId"),
                                                       json_get_text(line, "id"))))))
            BREACH("%.*s was paid without a committed decision", BYTES_FORMAT(at.key));
    }
}

void check_failures(Trial *trial, Texts *breaches) {
    Map *admitted = admitted_payments(trial);
    for (MapCursor at = {0}; map_next(trial->bank->payments, &at);)
        if (!map_get(admitted, at.key))
            BREACH("%.*s was paid, but its client was told otherwise", BYTES_FORMAT(at.key));
    EACH_CALLER(caller) {
        if (!caller->journal)
            BREACH("capgate %s could not read its journal", caller->name);
        for (size_t i = 0; i < caller->calls.count; i++) {
            const Told *told = caller->calls.items[i];
            if (!may_have_happened(told->line) && times_appended(caller, told) > 0)
                BREACH("%s was appended, but its client was told %.600s", told->reference, shown(told->line));
        }
    }
}

void check_approvals(Trial *trial, Texts *breaches) {
    Map *stored =
        fetch(trial,
              "select a.id, json_build_object('op', a.run_id || '/' || a.op_id, 'state', state, 'started',"
              " attempt > 0, 'approvals', count(*) filter (where approves), 'denials', count(*) filter"
              " (where not approves)) from approvals a join ops o on (o.run_id, o.id) = (a.run_id, a.op_id)"
              " left join approval_votes on approval_votes.approval_id = a.id group by a.org, a.id, attempt");
    EACH_OP(op) {
        if (!op->approval)
            continue;
        const Json *kept = map_get(stored, bytes_of(op->approval));
        const Json *told = json("{'op':'%s','state':'%s','started':%s,'approvals':%d,'denials':%d}",
                                key_of(op).data, op->denials ? "denied" : "approved",
                                op->denials ? "false" : "true", op->approvals, op->denials);
        if (!kept || !json_same(kept, told))
            BREACH("%s should be %s, and is %s", op->approval, shown(told), kept ? shown(kept) : "gone");
    }
    forbid(trial, breaches, "not one request and one verdict in the ledger",
           "select a.id from approvals a left join events e on (e.run_id, e.op_id) = (a.run_id, a.op_id)"
           " group by a.id having count(*) filter (where type = 'approval.requested') <> 1"
           " or count(*) filter (where type = 'approval.' || state) <> 1");
}

static void check_download(Trial *trial, Texts *breaches, const Json *artifact) {
    AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    Transfer download = {nowhere, .hasher = hasher_new()};
    const char *id = text_at(artifact, "/id");
    RemoteCall call = {"GET", format("/v1/artifacts/%s/content?org=demo", id), .download = &download,
                       .once = true};
    Result result = remote_call(&trial->load->approvers[0]->remote, test_arena(), &call, NULL);
    if (failed(result) ||
        !text_equal(hash_text(hasher_finish(&download.hasher)).text, text_at(artifact, "/contentHash")))
        BREACH("%s does not download with its hash. %s", id, failed(result) ? result.message : "");
}

void check_artifacts(Trial *trial, Texts *breaches) {
    for (size_t i = 0; i < trial->load->runs.count; i++)
        if (trial->load->runs.items[i]->upload)
            check_download(trial, breaches, trial->load->runs.items[i]->upload);
    EACH_OP(op) {
        const Json *artifacts = json_get(op->line, "artifacts");
        for (size_t i = 0; i < json_count(artifacts); i++)
            check_download(trial, breaches, json_at(artifacts, i));
        if (hash_present(op->output) && op_ended_as(op, "ok") &&
            !find_match(artifacts, "{'contentHash':'%s'}", hash_text(op->output).text))
            BREACH("%s did not write what it should have: %.600s", key_of(op).data, shown(op->line));
    }
    forbid(trial, breaches, "stored bytes that do not match their hash",
           "select encode(hash, 'hex') from blobs b where hash is distinct from sha256(coalesce(content,"
           " (select string_agg(c.content, '' order by p.number) from blob_chunks p"
           " join chunks c using (org, hash) where (p.org, p.upload) = (b.org, b.upload))))");
}

void check_ledger(Trial *trial, Texts *breaches) {
    Texts arguments = {0};
    PUSH(test_arena(), &arguments, "ledger");
    PUSH(test_arena(), &arguments, "verify");
    for (size_t i = 0; i < trial->checkpoints.count; i++)
        PUSH(test_arena(), &arguments, format("--checkpoint=%s", trial->checkpoints.items[i]));
    Ran ran = stack_command(trial->cluster->stack, NULL, arguments);
    if (ran.exit_code != 0)
        BREACH("the ledger does not verify: %s", ran.err);
}

void check_secrets(Trial *trial, Texts *breaches) {
    const Cluster *cluster = trial->cluster;
    EACH_OP(op)
    if (op->line && mentions(shown(op->line), CANARY))
        BREACH("the secret is in the result of %s", key_of(op).data);
    /* The databases' folders are in the first, write-ahead logs and all. */
    Ran found = run("grep", "-rlsF", "--devices=skip", CANARY, cluster->stack->directory,
                    cluster->workers[0].disk, cluster->workers[1].disk);
    if (*found.out)
        BREACH("the secret is in %s", found.out);
}

typedef LIST(const SentOp *) Steps;

/* `since` has the run's steps from its agent's last news of a closing, up to this one. */
static void check_step(const SentOp *op, const Steps *since, Texts *breaches) {
    const char *list = json_find_text(op->line, "/result/stdout");
    for (size_t i = 0; i < since->count; i++) {
        const SentOp *other = since->items[i];
        int times = times_listed(list, '\n', other->id);
        if (times > 1)
            BREACH("%s ran %d times", key_of(other).data, times);
        if (times == 0 && op_ended_as(other, "ok"))
            BREACH("%s ran in a session without %s, and nobody was told", key_of(op).data, other->id);
    }
}

void check_sessions(Trial *trial, Texts *breaches) {
    Map *files =
        fetch(trial, "select run_id || substr(path, 7), to_json('sha256:' || encode(content_hash, 'hex'))"
                     " from workspace_files where path like 'output/op-%' and to_version is null");
    Map *runs = map_new_in(test_arena());
    EACH_OP(op) {
        Steps *since = map_get(runs, bytes_of(op->run));
        if (!since || op_ended_as(op, "session_closed"))
            map_put(runs, bytes_of(op->run), since = NEW(test_arena(), Steps));
        if (!op->is_step || !hash_present(op->output))
            continue;
        PUSH(test_arena(), since, op);
        const char *file = json_text(map_get(files, key_of(op)));
        if (op_ended_as(op, "ok"))
            check_step(op, since, breaches);
        /* A step that is stopped keeps what it has written, which may be nothing yet. */
        bool written = file && !text_equal(file, hash_text(hash_of(BYTES(""))).text);
        if ((written || op_ended_as(op, "ok")) && !text_equal(file, hash_text(op->output).text))
            BREACH("the file of %s is %s", key_of(op).data, file ? "not that of one step" : "lost");
    }
    forbid(trial, breaches, "a session's end is not in the ledger",
           "select run_id from ops o where session_id is not null and status = 'ok' group by run_id"
           " having count(distinct session_opened) >"
           " (select count(*) from events e where e.run_id = o.run_id and type = 'session.closed')");
}

Footprint supervisor_footprint(const WorkerHost *host) {
    Footprint footprint = process_footprint(host->supervisor.child.pid);
    footprint.folders = (int64_t)entries_of(format("%s/supervisor/work", host->disk)).count;
    /* Not counting the root that it keeps ready for each profile. */
    Bytes rest = bytes_of(read_file(format("/proc/%d/mountinfo", host->supervisor.child.pid)));
    for (Bytes line; bytes_split(&rest, '\n', &line);)
        footprint.mounts -= bytes_contains(line, BYTES("/root-"));
    return footprint;
}

static void check_cgroups(Trial *trial, Texts *breaches) {
    Texts parents = {0};
    EACH_OP(op) {
        const char *cgroup = json_find_text(op->line, "/evidence/observed/cgroup");
        if (!cgroup || texts_contain(parents, path_directory(test_arena(), cgroup)))
            continue;
        PUSH(test_arena(), &parents, path_directory(test_arena(), cgroup));
        const char *left = run("find", "/sys/fs/cgroup", "-type", "d", "-path",
                               format("*/%s/*", parents.items[parents.count - 1]))
                               .out;
        if (*left)
            BREACH("cgroups are left: %s", left);
    }
}

void check_leftovers(Trial *trial, Texts *breaches) {
    Texts orphans = cluster_orphans(trial->cluster);
    for (size_t i = 0; i < orphans.count; i++)
        BREACH("a process is left: %s", orphans.items[i]);
    for (size_t i = 0; i < PAIR; i++) {
        const WorkerHost *host = &trial->cluster->workers[i];
        Footprint now = supervisor_footprint(host), idle = trial->idle[i];
        if (now.children > idle.children || now.mounts > idle.mounts || now.folders > idle.folders ||
            now.descriptors > idle.descriptors)
            BREACH("%s is left with more children (%ld), mounts (%ld), folders (%ld) or descriptors (%ld)",
                   host->supervisor.name, now.children - idle.children, now.mounts - idle.mounts,
                   now.folders - idle.folders, now.descriptors - idle.descriptors);
        if (now.descriptors > idle.descriptors)
            BREACH("its descriptors are %s",
                   run("ls", "-l", format("/proc/%d/fd", host->supervisor.child.pid)).out);
        Texts files = entries_of(format("%s/worker", host->disk));
        if (files.count > 0)
            BREACH("%s is left with the file %s", host->worker.name, files.items[0]);
    }
    check_cgroups(trial, breaches);
    forbid(trial, breaches, "left open",
           "select id from runs where state = 'active' or open_ops > 0 or pending_approvals > 0 union all"
           " select 'a session of ' || run_id from browser_sessions union all"
           " select query from pg_stat_activity where usename = 'capgate_gateway'"
           " and xact_start < now() - interval '5 seconds'");
}
