/* The policy's own examples are the ops. Reversing its rules must change no decision. */
#include "policy/decision.h"
#include "policy/lint.h"
#include "tests/fuzz/fuzz.h"

static void fuzz(Arena *arena, Bytes input) {
    const Policy *policy, *reversed;
    Json *given;
    if (refused(json_parse(arena, input, &given)) || refused(policy_compile(arena, given, &policy, NULL)))
        return;
    Warnings warnings = policy_lint(arena, policy, NULL, NULL);
    for (size_t i = 0; i < warnings.count; i++)
        require(utf8_valid(bytes_of(warnings.items[i].message)));
    Json *document = json_clone(arena, policy_document(policy)), *rules = json_get(document, "rules");
    Json *backwards = json_set_array(document, "rules");
    for (size_t i = json_count(rules); i > 0; i--)
        json_append(backwards, json_at(rules, i - 1));
    require(succeeded(policy_compile(arena, document, &reversed, NULL)));

    Examples examples = policy_examples(policy);
    for (const Example *example = examples.items; example && example < examples.items + examples.count;
         example++) {
        Manifest manifest = {
            .specialist = "default", .environment = example->environment, .max_output_bytes = MIB};
        Facts facts = {&example->op,
                       &manifest,
                       .run_labels = example->run_labels,
                       .read_paths = example->files,
                       .tool_effect = example->tool_effect,
                       .host = example->host};
        require(policy_apply_rules(arena, policy, &facts).effect ==
                policy_apply_rules(arena, reversed, &facts).effect);
        require(policy_explain(arena, policy, &facts));
    }
}
