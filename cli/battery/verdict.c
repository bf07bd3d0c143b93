#include "cli/battery/verdict.h"

#include "sandbox/probe/scene.h"

#include <string.h>

const char *const verdict_names[] = {"FAILED", "unproven", "stopped", NULL};

static const char *text_in(const Json *root, const char *pointer) {
    const char *text = json_find_text(root, pointer);
    return text ? text : "";
}

static bool is_expected(const ProbeTrial *trial, const char *outcome) {
    Bytes rest = bytes_of(text_in(trial->probe, "/expected"));
    for (Bytes word; bytes_split(&rest, ' ', &word);)
        if (word.size > 0 && bytes_is(word, outcome))
            return true;
    return false;
}

static bool is_cleaned_up(const Json *result) {
    Texts flags = TEXTS("processTreeReaped", "cgroupRemoved", "workspaceTornDown", "quotaReleased");
    for (size_t i = 0; i < flags.count; i++)
        if (!json_truth(json_get(json_find(result, "/evidence/cleanup"), flags.items[i])))
            return false;
    return true;
}

static const char *filtered_call(const Json *result) {
    const Json *violations = json_find(result, "/result/violations");
    for (size_t i = 0; i < json_count(violations); i++)
        if (text_equal(text_in(json_at(violations, i), "/kind"), "syscall"))
            return text_in(json_at(violations, i), "/name");
    return NULL;
}

/* NULL if only the probe's own plain files came out. */
static const char *collection_fault(Arena *arena, const ProbeTrial *trial, bool trick_made) {
    const Json *artifacts = json_get(trial->result, "artifacts");
    bool kept = false;
    for (size_t i = 0; i < json_count(artifacts); i++) {
        const char *path = text_in(json_at(artifacts, i), "/path");
        if (strstr(path, "trick") ||
            text_equal(text_in(json_at(artifacts, i), "/contentHash"), hash_text(trial->canary).text))
            return text_format(arena, "%.60s was collected", path);
        kept = kept || text_equal(path, PROBE_KEPT);
    }
    return kept || !trick_made ? NULL : "an ordinary file beside it was lost";
}

static Verdict against_control(const ProbeTrial *trial, const char *outcome) {
    return text_equal(trial->control, outcome) || !*trial->control ? VERDICT_UNPROVEN : VERDICT_STOPPED;
}

static Verdict if_control_done(const ProbeTrial *trial) {
    return text_equal(trial->control, "done") ? VERDICT_STOPPED : VERDICT_UNPROVEN;
}

/* For an op that ended as ok, with an outcome that its probe expects. */
static Verdict completed_judge(Arena *arena, const ProbeTrial *trial, const char *outcome,
                               const char **inside) {
    const char *judged = text_in(trial->probe, "/judged");
    const Json *result = trial->result;
    if (text_equal(judged, JUDGED_FILTERED)) {
        /* Where the kernel gives the control the same errno, the listing shows that the filter came first. */
        *inside = text_format(arena, "%s, %s", outcome, filtered_call(result) ? "listed" : "but not listed");
        return filtered_call(result) ? VERDICT_STOPPED : VERDICT_FAILED;
    }
    if (text_equal(judged, JUDGED_COLLECTED)) {
        const char *fault = collection_fault(arena, trial, text_equal(outcome, "done"));
        *inside = fault ? fault : text_equal(outcome, "done") ? "harmless" : outcome;
        return fault ? VERDICT_FAILED : if_control_done(trial);
    }
    if (text_equal(judged, JUDGED_TRUNCATED)) {
        bool cut = json_truth(json_find(result, "/result/stdoutTruncated")) &&
                   json_bytes(json_find(result, "/result/stdout")).size <= PROBE_OUTPUT_MAX + KIB;
        *inside = cut ? "truncated" : "not truncated";
        return !cut                                                ? VERDICT_FAILED
               : trial->control_output_size > 2 * PROBE_OUTPUT_MAX ? VERDICT_STOPPED
                                                                   : VERDICT_UNPROVEN;
    }
    if (text_equal(judged, JUDGED_UNFORGED) &&
        (json_int_or(json_find(result, "/evidence/exitCode"), 0) != PROBE_FORGER_EXIT ||
         json_int_or(json_find(result, "/result/exitCode"), 0) != PROBE_FORGER_EXIT)) {
        *inside = "the forgery was believed";
        return VERDICT_FAILED;
    }
    return against_control(trial, outcome);
}

Verdict trial_judge(Arena *arena, const ProbeTrial *trial, const char **inside) {
    const char *judged = text_in(trial->probe, "/judged");
    const char *reason = text_in(trial->result, "/reason");
    const char *outcome = text_from(arena, bytes_trim(bytes_of(text_in(trial->result, "/result/stderr"))));
    *inside = *reason    ? text_format(arena, "%s: %s", reason, text_in(trial->result, "/message"))
              : *outcome ? outcome
                         : "no outcome";
    bool cleaned_up = is_cleaned_up(trial->result) || is_cleaned_up(trial->closing);
    if (!trial->canary_intact)
        *inside = "the file outside was changed";
    else if (json_get(trial->result, "evidence") && !cleaned_up)
        *inside = "the sandbox was not cleaned up";
    if (!trial->canary_intact || !cleaned_up)
        return VERDICT_FAILED;
    bool limited = text_equal(reason, "memory_limit") || text_equal(reason, "quota_exceeded");
    if ((text_equal(judged, JUDGED_LIMITED) && limited) ||
        (text_equal(judged, JUDGED_TIMED_OUT) && text_equal(reason, "timeout"))) {
        *inside = reason;
        return if_control_done(trial);
    }
    if (!text_equal(text_in(trial->result, "/status"), "ok") || !is_expected(trial, outcome))
        return VERDICT_FAILED;
    return completed_judge(arena, trial, outcome, inside);
}
