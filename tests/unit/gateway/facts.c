/* What the policy sees, for each thing that is decided. */
#include "gateway/ops/facts.h"

#include "tests/support/check.h"

#include <regex.h>
#include <string.h>

#define READ "{'op':'artifact_read','args':{'path':'input/a'}}"
#define LIST_FILES "{'op':'artifact_list','args':{'path':'input'}}"
#define COPY "{'op':'artifact_write','args':{'path':'output/a','contentRef':'art_1'}}"
#define PROGRAM "{'op':'exec_argv','args':{'argv':['/usr/bin/true'],'network':'allowlist'}}"
#define CLICK "{'op':'browser_step','args':{'action':'click','selector':'a'}}"
static const char POST[] =
    "{'op':'http_request','args':{'url':'https://a.example/pay?to=b','method':'POST','body':'{}',"
    "'headers':{'Content-Type':'text/xml'}}}";

typedef struct {
    Op op;
    Publication publication;
    Call call;
    Subject subject;
    Run run;
    OpRecord record;
    FactsQuery query;
    FactsLoaded loaded;
} Scene;

static Texts one(const char *text) {
    return texts_copy(test_arena(), TEXTS(text));
}

/* A recorded op, in a run that has gained a label since. Nothing is sensitive. */
static Scene *scene_of(const char *op, FactsMoment moment) {
    Scene *scene = NEW(test_arena(), Scene);
    assert_ok(op_decode(test_arena(), json("%s", op), &scene->op));
    scene->publication.manifest.allowed_domains = one("a.example");
    scene->subject = (Subject){.op = &scene->op, .publication = &scene->publication};
    if (!op_is_sandboxed(scene->op.kind)) {
        assert_ok(call_prepare(test_arena(), &scene->publication.manifest, (Tools){0}, &scene->op, (Bytes){0},
                               &scene->call));
        scene->subject.call = &scene->call;
    }
    scene->run =
        (Run){.mode = SANDBOX_WORKSPACE_WRITE, .labels = one("now"), .cleared_rules = one("cleared")};
    scene->record = (OpRecord){.run_labels = one("then")};
    scene->query = (FactsQuery){.subject = &scene->subject,
                                .run = &scene->run,
                                .op = moment == FACTS_TO_DOWNLOAD ? NULL : &scene->record,
                                .moment = moment};
    return scene;
}

static Facts facts_in(const Scene *scene) {
    return facts_assemble(test_arena(), &scene->query, &scene->loaded);
}

static const char *joined(Texts texts) {
    return texts_join(test_arena(), texts, " ");
}

static const Url elsewhere = {.host = "b.example", .port = 8443, .path = "/moved"};

static void hold(Scene *scene) {
    assert_ok(subject_hold(&scene->subject, test_arena(),
                           bytes_of(quoted("{'id':'1','method':'PUT','url':'https://c.example/form?a=|'}"))));
}

Test(facts, every_kind_of_decision_sees_the_run) {
    Texts ops = TEXTS(READ, LIST_FILES, COPY, PROGRAM, POST, CLICK);
    for (size_t i = 0; i < ops.count; i++)
        for (FactsMoment moment = FACTS_TO_DECIDE; moment <= FACTS_TO_DOWNLOAD; moment++) {
            Scene *scene = scene_of(ops.items[i], moment);
            scene->loaded.answered_rules = one("answered");
            scene->query.labels = one("supposed");
            Facts facts = facts_in(scene);
            cr_assert(facts.op == &scene->op && facts.manifest == &scene->publication.manifest);
            cr_assert_eq(facts.mode, SANDBOX_WORKSPACE_WRITE);
            cr_assert_str_eq(joined(facts.run_labels),
                             moment == FACTS_AS_DECIDED ? "then supposed" : "now supposed");
            cr_assert_str_eq(joined(facts.cleared_rules), "cleared answered");
            cr_assert_eq(facts.connection, moment == FACTS_TO_CONNECT);
            cr_assert_not(facts.sensitive || facts.held);
            scene->query.sensitive = true;
            cr_assert(facts_in(scene).sensitive);
        }
}

Test(facts, an_op_is_sensitive_by_the_files_that_it_could_read) {
    const struct {
        const char *op;
        bool by_its_path, by_the_workspace;
    } cases[] = {{READ, true, false},    {LIST_FILES, false, false}, {COPY, false, false},
                 {PROGRAM, false, true}, {POST, false, false},       {CLICK, false, false}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Scene *scene = scene_of(cases[i].op, FACTS_TO_DECIDE);
        scene->run.workspace.sensitive_files = 1;
        cr_assert_eq(facts_in(scene).sensitive, cases[i].by_the_workspace, "%s", cases[i].op);
        scene->run.workspace.sensitive_files = 0;
        scene->loaded.resolution.sensitive = true;
        cr_assert_eq(facts_in(scene).sensitive, cases[i].by_its_path, "%s", cases[i].op);
    }
}

Test(facts, a_reference_brings_its_level_path_and_size) {
    Scene *scene = scene_of(COPY, FACTS_TO_DECIDE);
    scene->subject.reference = (Artifact){.path = "input/payroll.csv", .blob.size = 7, .sensitive = true};
    Facts facts = facts_in(scene);
    cr_assert(facts.sensitive && facts.content_ref_size == 7);
    cr_assert_str_eq(joined(facts.read_paths), "input/payroll.csv");
}

Test(facts, a_call_brings_its_files_as_written_until_the_workspace_says_more) {
    Scene *scene = scene_of("{'op':'http_request','args':{'url':'https://a.example/','method':'PUT',"
                            "'bodyFile':'/workspace/output/link','saveAs':'output/b'}}",
                            FACTS_TO_DECIDE);
    cr_assert_str_eq(joined(facts_in(scene).sent_paths), "output/link");
    cr_assert_str_eq(joined(facts_in(scene).saved_paths), "output/b");
    scene->loaded.call = (CallFiles){.sensitive = true, .sent_paths = TEXTS("output/link", "input/a")};
    cr_assert_str_eq(joined(facts_in(scene).sent_paths), "output/link input/a");
    cr_assert(facts_in(scene).sensitive);
    cr_assert_eq(scene->call.tool->timeout_ms, 10 * MINUTE_MS);
}

Test(facts, what_an_op_sends_once_started_has_the_level_that_it_has_reached) {
    Scene *program = scene_of(PROGRAM, FACTS_TO_CONNECT);
    program->record.attempt = 1;
    program->run.workspace.sensitive_files = 1;
    cr_assert_not(facts_in(program).sensitive, "the file came after its snapshot");
    program->record.sensitive = true;
    cr_assert(facts_in(program).sensitive);

    Scene *step = scene_of(CLICK, FACTS_TO_DECIDE);
    step->record.sensitive = true;
    cr_assert_not(facts_in(step).sensitive, "it is marked, but has not started");
    step->record.attempt = 1;
    hold(step);
    cr_assert(facts_in(step).sensitive);

    Scene *call = scene_of(POST, FACTS_TO_DECIDE);
    call->record.parent_id = "op_1";
    call->record.sensitive = true;
    cr_assert(facts_in(call).sensitive);
    call->query.moment = FACTS_AS_DECIDED;
    cr_assert_not(facts_in(call).sensitive);
    call->record.reads_sensitive = true;
    cr_assert(facts_in(call).sensitive);
}

static const char *where(Facts facts) {
    return format("%s %s%s", facts.method ? facts.method : "-", facts.host, facts.url_path);
}

Test(facts, the_destination_is_the_one_that_is_being_decided) {
    Scene *call = scene_of(POST, FACTS_AS_DECIDED);
    cr_assert_str_eq(where(facts_in(call)), "POST a.example/pay");
    call->query.destination = &elsewhere;
    cr_assert_str_eq(where(facts_in(call)), "POST b.example/moved");

    Scene *program = scene_of(PROGRAM, FACTS_TO_CONNECT);
    program->query.destination = &elsewhere;
    cr_assert_str_eq(facts_in(program).host, "b.example");
    cr_assert_eq(facts_in(program).port, 8443);

    Scene *step = scene_of(CLICK, FACTS_TO_DECIDE);
    cr_assert_null(facts_in(step).host);
    hold(step);
    cr_assert(facts_in(step).held);
    cr_assert_str_eq(where(facts_in(step)), "PUT c.example/form");
}

#define MEMBER(name) \
    { #name, offsetof(Facts, name), sizeof(__typeof__(((Facts *)0)->name)) }
static const struct {
    const char *name;
    size_t offset, size;
} members[] = {MEMBER(op),
               MEMBER(manifest),
               MEMBER(mode),
               MEMBER(run_labels),
               MEMBER(cleared_rules),
               MEMBER(sensitive),
               MEMBER(read_paths),
               MEMBER(content_ref_size),
               MEMBER(resolved_path),
               MEMBER(programs),
               MEMBER(tool_effect),
               MEMBER(untrusted),
               MEMBER(host),
               MEMBER(method),
               MEMBER(url_path),
               MEMBER(url_query),
               MEMBER(referenced_body),
               MEMBER(saved_paths),
               MEMBER(file_flaw),
               MEMBER(body_is_file),
               MEMBER(reply_max),
               MEMBER(text_body_parsed),
               MEMBER(text_body),
               MEMBER(body_mislabelled),
               MEMBER(connection),
               MEMBER(port),
               MEMBER(held)};

static Texts declared_members(void) {
    const char *header = read_file(source_path("policy/decision.h"));
    const char *at = strstr(header, "} SessionPrograms;"), *end = strstr(header, "} Facts;");
    regex_t declaration;
    cr_assert_eq(regcomp(&declaration, "^    [A-Za-z][^;]*[ *]([a-z_0-9]+);", REG_EXTENDED | REG_NEWLINE), 0);
    Texts names = {0};
    for (regmatch_t found[2];
         regexec(&declaration, at, COUNT(found), found, 0) == 0 && at + found[0].rm_so < end;
         at += found[0].rm_eo)
        PUSH(test_arena(), &names, format("%.*s", found[1].rm_eo - found[1].rm_so, at + found[1].rm_so));
    regfree(&declaration);
    return names;
}

/* A new member of Facts fails this test until it is listed above, and then until facts_assemble() fills it.
 */
Test(facts, no_member_is_forgotten) {
    Scene *scene = scene_of(POST, FACTS_TO_CONNECT);
    scene->subject.reference = (Artifact){.path = "input/a", .blob.size = 1, .sensitive = true};
    scene->subject.text_body = json("{}");
    scene->call.tool = &(Tool){.untrusted = true, .reply.max_bytes = 1};
    scene->loaded.resolution.elsewhere = "input/b";
    scene->loaded.programs.recipient = &scene->op;
    Result missing = fail_plainly(REASON_NOT_FOUND);
    scene->call.files = one("input/c");
    scene->loaded.call = (CallFiles){.flaw = &missing, .saved_paths = one("output/d")};
    hold(scene);
    Facts facts = facts_in(scene), empty = {0};
    Texts listed = {0};
    for (size_t i = 0; i < COUNT(members); i++) {
        PUSH(test_arena(), &listed, members[i].name);
        cr_expect_neq(
            memcmp((char *)&facts + members[i].offset, (char *)&empty + members[i].offset, members[i].size),
            0, "nothing fills %s", members[i].name);
    }
    cr_assert_str_eq(joined(listed), joined(declared_members()));
}
