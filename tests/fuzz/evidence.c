/* Three lines: a report's payload, its result and its outputs. Signed here, so that the validator reads on.
 */
#include "lib/wire/path.h"
#include "lib/wire/report.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    Bytes payload = {0};
    SignedReport signed_report = {.result = BYTES(""), .outputs = BYTES("")};
    bytes_split(&input, '\n', &payload);
    bytes_split(&input, '\n', &signed_report.result);
    bytes_split(&input, '\n', &signed_report.outputs);
    Report report;
    if (refused(shape_parse(arena, &report_shape, payload, &report)))
        return;
    report.result_hash = hash_of(signed_report.result);
    report.output_hash = hash_of(signed_report.outputs);
    report.evidence.operation_manifest_hash = op_table_hash();
    const SigningKey *key = own_key();
    signed_report.envelope = envelope_seal(arena, key, REPORT_KIND, REPORT_VERSION, &report_shape, &report);
    Grant grant = {.op = OP_EXEC_ARGV,
                   .environment = ENVIRONMENT_PRODUCTION,
                   .mode = SANDBOX_WORKSPACE_WRITE,
                   .image = report.evidence.image,
                   .limits = report.evidence.limits.manifest,
                   .stdio_max_bytes = report.evidence.limits.stdio_max_bytes};
    CheckedReport checked;
    if (refused(report_check(arena, &signed_report, key->public_key, &grant, report.grant_hash, &checked)))
        return;
    require(report.evidence.backend == BACKEND_PRODUCTION && cleanup_complete(report.evidence.cleanup));
    for (size_t i = 0; i < checked.outputs.changes.count; i++) {
        const char *path = checked.outputs.changes.items[i].path;
        require(path_is_normal(text_format(arena, "/%s", path)) && !text_starts_with(path, "input/"));
    }
}
