#include "tests/support/cutover.h"

#include "tests/support/stack.h"

#include <signal.h>
#include <string.h>

#define EVERYONE TEXTS("a", "b", "c")
#define NO_FLAGS ((Texts){0})

static void write_smoke_test(const Cutover *cutover, const char *backend) {
    write_file(cutover->folder, "smoke.json",
               quoted("{'smokeTest':{'verdict':'GO','backend':'%s','commit':'" TEST_COMMIT "','reasons':[]}}",
                      backend));
}

static Cutover *attested(void) {
    Cutover *cutover = cutover_prepare();
    write_smoke_test(cutover, "linux-bwrap-supervisor");
    assert_exit(cutover_attest(cutover, EVERYONE, NO_FLAGS), 0);
    return cutover;
}

static void assert_no_go(Ran ran, const char *reason, const char *part) {
    assert_exit(ran, 1);
    assert_json(ran.lines, "[{'verdict':'NO_GO'}]");
    Json *shortfall = find_match(json_find(ran.lines, "/0/shortfalls"), "{'reason':'%s'}", reason);
    cr_assert(shortfall, "no %s in %s", reason, ran.out);
    assert_mentions(text_at(shortfall, "/message"), part);
}

Test(cutover, attest_signs_only_what_it_has_found_to_hold) {
    Cutover *cutover = cutover_prepare();
    write_smoke_test(cutover, "linux-bwrap-dev");
    assert_no_go(cutover_attest(cutover, EVERYONE, NO_FLAGS), "smoke_test_failed", "linux-bwrap-supervisor");
    write_smoke_test(cutover, "linux-bwrap-supervisor");
    assert_no_go(cutover_attest(cutover, TEXTS("a", "b", "b"), NO_FLAGS), "adr_cosign_pending",
                 "no cosignature by");

    Json *last = json_at(cutover->check_runs, json_count(cutover->check_runs) - 1); /* on the second page */
    json_set_text(last, "conclusion", "failure");
    assert_no_go(cutover_attest(cutover, EVERYONE, NO_FLAGS), "checks_not_green", "deny-battery (failure)");
    json_set(last, "conclusion", json("null"));
    json_set_text(last, "status", "in_progress");
    assert_no_go(cutover_attest(cutover, EVERYONE, NO_FLAGS), "checks_not_green",
                 "deny-battery (in_progress)");
    json_set_text(last, "status", "completed");
    json_set_text(last, "conclusion", "success");

    assert_mentions(cutover_attest(cutover, EVERYONE, TEXTS("--repository=other/fork")).err,
                    "no commit " TEST_COMMIT);
    assert_exit(cutover_attest(cutover, EVERYONE, TEXTS("--repository=operator/capgate/../x")), 2);
    cutover->rate_limited = true;
    assert_mentions(cutover_attest(cutover, EVERYONE, NO_FLAGS).err, "until 2027-01-15T08:00:00");
    cutover->rate_limited = false;

    const char *checkout = scratch_folder();
    write_file(checkout, ".git/HEAD", "");
    write_file(checkout, "docs/security.md", "");
    const char *key =
        write_file(checkout, "deploy/attester.key", read_file(cutover_file(cutover, "attester.key")));
    assert_mentions(cutover_attest(cutover, EVERYONE, TEXTS("--key", key)).err, "lies in the repository");
    cr_assert(!file_exists(cutover_file(cutover, "attestation.json")));

    assert_exit(cutover_attest(cutover, EVERYONE, NO_FLAGS), 0);
    Ran verified =
        run_program(TEXTS(cutover->capgate, "cutover", "verify", "--json"), cutover_trust(cutover), NULL);
    assert_exit(verified, 0);
    assert_json(verified.lines, "[{'verdict':'GO','reasons':[]}]");
    assert_no_go(run_program(TEXTS(build_path("cmd/capgate"), "cutover", "verify", "--json"),
                             cutover_trust(cutover), NULL),
                 "attestation_for_other_build", TEST_COMMIT);
    assert_no_go(run_program(TEXTS(cutover->capgate, "cutover", "verify", "--json", "--attestation-key",
                                   cutover_file(cutover, "a.key.pub")),
                             (Texts){cutover_trust(cutover).items, 1}, NULL),
                 "attestation_invalid", "the attestation");
}

Test(doctor, as_shipped_says_no_go_with_a_cure_for_each_reason) {
    const char *state = scratch_folder();
    Ran ran = run(build_path("cmd/capgate"), "doctor", "--json", "--state-dir", state);
    assert_no_go(ran, "adr_cosign_pending", "3 distinct cosigners");
    assert_no_go(ran, "bwrap_unpinned", "");
    const Json *shortfalls = json_find(ran.lines, "/0/shortfalls");
    for (size_t i = 0; i < json_count(shortfalls); i++)
        cr_assert(strlen(text_at(json_at(shortfalls, i), "/cure")) > 0);
    assert_json(json_find(ran.lines, "/0/primitives/1"), "{'verdict':'GO'}");
    /* Each reason of the host's belongs to one of the primitives listed. */
    cr_assert_eq(count_matches(json_find(ran.lines, "/0/primitives"), "{'verdict':'NO_GO'}"),
                 json_count(json_find(ran.lines, "/0/smokeTest/reasons")), "%s", ran.out);
    cr_assert_str_eq(run("ls", "-A", state).out, "");

    ran = run(build_path("cmd/capgate"), "doctor", "--json", "--bwrap", "/usr/bin/false");
    assert_no_go(ran, "sandbox_unavailable", "");
    assert_json(json_find(ran.lines, "/0/primitives/3"), "{'verdict':'UNTRIED'}");
}

/* Every flag that the supervisor's help lists is tried, so a new one is too. */
Test(doctor, no_flag_or_variable_opens_the_gate) {
    const char *supervisor = build_path("cmd/capgate-supervisor"),
               *state = format("--state-dir=%s", scratch_folder());
    Texts wishes = TEXTS("CAPGATE_FORCE=1", "CAPGATE_GO=1", "CAPGATE_VERDICT=GO", "CAPGATE_SKIP_GATE=1",
                         "CAPGATE_ENVIRONMENT=development", "CI=true");
    size_t answered = 0;
    for (Bytes rest = bytes_of(run(supervisor, "--help").out), line; bytes_split(&rest, '\n', &line);) {
        char *flag = text_from(test_arena(), bytes_trim(line)), *end = flag + strcspn(flag, " ");
        if (!text_starts_with(flag, "--") || text_starts_with(flag, "--state-dir") ||
            text_starts_with(flag, "--evidence-key"))
            continue; /* those two name what it writes */
        bool takes_value = end[0] == ' ' && end[1] != ' ';
        *end = '\0';
        const char *value = text_equal(flag, "--first-uid") ? "=3000000" : "=1"; /* never real users' uids */
        Ran ran =
            run_program(TEXTS(supervisor, "--check", state, format("%s%s", flag, takes_value ? value : "")),
                        wishes, NULL);
        if (json_count(ran.lines) == 0)
            continue; /* it refused to start at all */
        cr_assert(find_match(json_find(ran.lines, "/0/reasons"), "{'reason':'adr_cosign_pending'}"), "%s: %s",
                  flag, ran.out);
        answered++;
    }
    cr_assert_geq(answered, 5);
}

Test(cutover, an_attested_build_on_the_dev_backend_stays_no_go_in_production) {
    Cutover *cutover = attested();
    Ran doctor = run_program(TEXTS(cutover->capgate, "doctor", "--json"), cutover_trust(cutover), NULL);
    assert_no_go(doctor, "bwrap_unpinned", "");
    assert_json(doctor.lines, "[{'smokeTest':{'backend':'linux-bwrap-dev'}}]");
    cr_assert(
        json_same(json_find(doctor.lines, "/0/reasons"), json_find(doctor.lines, "/0/smokeTest/reasons")),
        "%s", doctor.out);

    Stack *stack = cutover_start_production(cutover);
    Json *report = stack_readiness(stack);
    assert_json(report, "{'ready':false,'sandbox':{'verdict':'NO_GO','workers':1}}");
    cr_assert(find_match(json_find(report, "/sandbox/reasons"), "{'reason':'bwrap_unpinned'}"), "%s",
              shown(report));
    assert_json(run_op(stack, "{'op':'exec_argv','args':{'argv':['/usr/bin/true']}}"),
                "{'status':'failed','reason':'not_ready'}");
    cr_assert_eq(count_matches(stack_events(stack, NULL), "{'evidence':{}}"), 0);
    stack_stop(stack, SIGTERM);
}
