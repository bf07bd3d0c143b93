/* From a host that has every primitive to a production op, as an operator would go. */
#include "tests/support/cutover.h"

#include <signal.h>
#include <stdlib.h>

Test(production, is_reached_with_a_smoke_test_three_cosigners_and_green_checks) {
    Cutover *cutover = cutover_prepare();
    Ran smoke = run(cutover->capgate, "doctor", "--bwrap-hash", getenv("CAPGATE_BWRAP_HASH"), "--json");
    assert_json(smoke.lines, "[{'verdict':'NO_GO','reasons':['adr_cosign_pending','attestation_missing'],"
                             "'smokeTest':{'verdict':'GO','backend':'linux-bwrap-supervisor'}}]");
    write_file(cutover->folder, "smoke.json", smoke.out);
    assert_exit(cutover_attest(cutover, TEXTS("a", "b", "c"), (Texts){0}), 0);
    assert_exit(run_program(TEXTS(cutover->capgate, "doctor"), cutover_trust(cutover), NULL), 0);

    Stack *stack = cutover_start_production(cutover);
    assert_json(stack_readiness(stack),
                "{'ready':true,'environment':'production','sandbox':{'verdict':'GO','reasons':[]}}");
    assert_json(
        run_op(stack, "{'op':'exec_argv','args':{'argv':['/usr/bin/true']}}"),
        "{'status':'ok','result':{'exitCode':0},'evidence':{'sandboxBackend':'linux-bwrap-supervisor',"
        "'limits':{'enforcedBy':{'pids':'cgroup-v2','memory':'cgroup-v2','cpu':'cgroup-v2','io':'cgroup-v2','"
        "workspace':'project-quota'}}}}");
    /* Production takes the probe only as an image. The whole battery runs on this backend in system-battery.
     */
    Ran probed = capgate(stack, "doctor", "--json", "--probe", "mount", "--probe", "write-root", "--probe",
                         "start-unlisted");
    assert_exit(probed, 0);
    assert_json(probed.lines, "[{'verdict':'stopped'},{'verdict':'stopped'},{'verdict':'stopped'}]");
    stack_stop(stack, SIGTERM);
}
