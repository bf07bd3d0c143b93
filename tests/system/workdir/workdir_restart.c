/* A server continues its folder's last run. */
#include "tests/system/workdir/folder.h"

#include "tests/support/visitor.h"

#include <signal.h>
#include <stdio.h>

static Json *run_of(const Stack *stack, const Json *result) {
    return json_at(capgate(stack, "runs", "show", text_at(result, "/runId"), "--json").lines, 0);
}

Test(workdir_restart, only_what_changed_is_uploaded_and_what_stayed_behind_is_there) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder();
    write_file(folder, "same", "x");
    write_file(folder, "edited", "old");
    write_file(folder, "private/plan", "x");
    const char *gone = write_file(folder, "gone", "x");
    Background *server = serve(stack, folder);
    python(server, "os.mkdir('node_modules'); open('node_modules/m.js', 'w')");
    assert_exit(background_finish(server, 0), 0);

    write_file(folder, "edited", "new");
    cr_assert_eq(unlink(gone), 0);
    server = serve(stack, folder, "--exclude", "private");
    cr_assert_str_eq(listing(server), "['edited', 'node_modules/m.js', 'same']");
    Json *result = python(server, "assert open('edited').read() == 'new'");
    cr_assert_eq(count_matches(stack_events(stack, text_at(result, "/runId")), "{'type':'artifact.created'}"),
                 1);
    cr_assert_str_eq(names_in(folder), "edited private same");
    assert_exit(background_finish(server, 0), 0);

    cr_assert_str_eq(listing(serve(stack, folder, "--on-behalf-of", "bob")),
                     "['edited', 'private/plan', 'same']");
    cr_assert_str_eq(listing(serve(stack, folder, "--fresh")), "['edited', 'private/plan', 'same']");
}

Test(workdir_restart, each_person_continues_their_own_run_however_their_name_is_written) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder();
    Background *server = serve(stack, folder, "--on-behalf-of", "Ana");
    python(server, "os.mkdir('node_modules'); open('node_modules/m.js', 'w')");
    assert_exit(background_finish(server, 0), 0);
    server = serve(stack, folder, "--on-behalf-of", "bo");
    cr_assert_str_eq(listing(server), "[]");
    assert_exit(background_finish(server, 0), 0);
    cr_assert_str_eq(listing(serve(stack, folder, "--on-behalf-of", "ana")), "['node_modules/m.js']");
}

Test(workdir_restart, a_bound_server_continues_an_earlier_releases_run_with_its_labels) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder();
    /* A provisioner's server only says the name, as all used to. */
    const char *token = write_file(scratch_folder(), "token", visitor_as(stack, "provisioner")->token);
    Background *server = serve(stack, folder, "--on-behalf-of", "Ana", "--token-file", token);
    const char *earlier =
        text_at(python(server, "os.mkdir('node_modules'); open('node_modules/m.js', 'w')"), "/runId");
    assert_exit(background_finish(server, 0), 0);
    stack_sql(stack, format("UPDATE runs SET predates_binding = true, labels = '{untrusted}' WHERE id = '%s'",
                            earlier));
    for (int round = 0; round < 2; round++) {
        server = serve(stack, folder, "--on-behalf-of", "Ana");
        Json *result = python(server, "open('node_modules/m.js')");
        assert_json(run_of(stack, result),
                    "{'fromRun':'%s','labels':['untrusted'],'onBehalfOfVerified':true}", earlier);
        earlier = text_at(result, "/runId");
        assert_exit(background_finish(server, 0), 0);
    }
}

Test(workdir_restart, a_folder_that_the_person_removes_takes_its_caches_along) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder(), *source = write_file(folder, "app/main.py", "x");
    Background *server = serve(stack, folder);
    python(server, "os.mkdir('app/__pycache__'); open('app/__pycache__/main.pyc', 'w')");
    assert_exit(background_finish(server, 0), 0);
    server = serve(stack, folder);
    cr_assert_str_eq(listing(server), "['app/__pycache__/main.pyc', 'app/main.py']");
    cr_assert(unlink(source) == 0 && rmdir(in(folder, "app")) == 0);
    python(server, "assert os.listdir() == []");
    cr_assert_str_eq(names_in(folder), "");
}

static const char *level_of(const Stack *stack, Background *server, const char *path) {
    const char *run_id =
        text_at(json_get(call(server, "artifact_list", "{}"), "structuredContent"), "/runId");
    return text_at(
        find_match(capgate(stack, "runs", "files", run_id, "--json").lines, "{'path':'output/%s'}", path),
        "/redactionLevel");
}

Test(workdir_restart, labels_and_sensitivity_outlast_a_server) {
    Stack *stack = stack_org(
        NULL, "{'rules':[{'id':'work','effect':'allow','when':{'op':['exec_argv','artifact_list']}},"
              "{'id':'read','effect':'allow','addLabels':['payroll'],"
              "'when':{'op':['exec_argv'],'redactionLevel':['sensitive']}}]}");
    const char *folder = scratch_folder(), *secret = write_file(scratch_folder(), "pay", "salaries");
    write_file(folder, "plain", "x");
    Background *first = serve(stack, folder, "--in-sensitive", secret),
               *beside = serve(stack, folder, "--fresh");
    cr_assert_str_eq(level_of(stack, beside, "plain"), "normal");
    python(first, "for name in 'copy', 'other': open(name, 'w').write(open('../input/pay').read() + name)");
    cr_assert_str_eq(level_of(stack, beside, "copy"), "sensitive");
    assert_exit(background_finish(beside, 0), 0);
    python(first, "pass");
    background_finish(first, SIGKILL);

    Background *next = serve(stack, folder);
    assert_json(run_of(stack, json_get(call(next, "artifact_list", "{}"), "structuredContent")),
                "{'labels':['payroll']}");
    cr_assert_str_eq(level_of(stack, next, "copy"), "sensitive");
    assert_exit(background_finish(next, 0), 0);

    write_file(folder, "copy", "salaries, edited");
    cr_assert_eq(rename(in(folder, "other"), in(folder, "moved")), 0);
    Background *fresh = serve(stack, folder, "--fresh");
    cr_assert_str_eq(level_of(stack, fresh, "copy"), "sensitive");
    cr_assert_str_eq(level_of(stack, fresh, "moved"), "sensitive");
    cr_assert_str_eq(level_of(stack, fresh, "plain"), "normal");
}

Test(workdir_restart, a_run_that_is_gone_or_went_back_in_time_removes_nothing) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder(), *base = scratch_folder();
    Background *server = serve(stack, folder, "--history-dir", base);
    const char *run_id = text_at(python(server, "open('a', 'w').write('x')"), "/runId");
    assert_exit(background_finish(server, 0), 0);
    /* To the server, a run that never had the file is one that a restored backup has taken back. */
    const char *others[] = {text_at(run_op(stack, LIST_OP), "/runId"), "run_unknown"};
    for (size_t i = 0; i < COUNT(others); i++) {
        assert_exit(run("find", base, "-name", "server_*", "-exec", "sed", "-i",
                        format("s/%s/%s/", run_id, others[i]), "{}", "+"),
                    0);
        server = serve(stack, folder, "--history-dir", base);
        run_id = text_at(python(server, "assert os.listdir() == ['a']"), "/runId");
        assert_exit(background_finish(server, 0), 0);
        cr_assert_str_eq(names_in(folder), "a");
    }
}

Test(workdir_restart, every_kind_of_edit_in_a_large_folder_is_noticed) {
    const char *folder = scratch_folder(), *alias = in(scratch_folder(), "alias");
    for (int i = 0; i < 600; i++)
        write_file(folder, format("many/%d", i), "");
    cr_assert_eq(link(write_file(folder, "linked", "old"), alias), 0);
    Background *server = serve(stack_org(NULL, NULL), folder);
    python(server, "assert len(os.listdir('many')) == 600");
    python(server, "pass");
    write_file(folder, "many/1", "edited");
    assert_ok(file_write_at(AT_FDCWD, alias, BYTES("new")));
    cr_assert(unlink(in(folder, "many/2")) == 0 && chmod(in(folder, "many/3"), 0600) == 0);
    python(server, "assert open('many/1').read() == 'edited' and open('linked').read() == 'new'\n"
                   "assert not os.path.exists('many/2') and os.stat('many/3').st_mode & 0o777 == 0o600");
    cr_assert_eq(rename(in(folder, "many"), in(folder, "moved")), 0);
    python(server, "assert sorted(os.listdir()) == ['linked', 'moved']");
    write_file(folder, "moved/new", "x");
    python(server, "assert len(os.listdir('moved')) == 600");
}
