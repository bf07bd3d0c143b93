#include "cli/cutover/verdict.h"

#include "cli/print.h"

const char *verdict_name(Shortfalls shortfalls) {
    return shortfalls.count == 0 ? "GO" : "NO_GO";
}

Texts verdict_reasons(Arena *arena, Shortfalls shortfalls) {
    Texts reasons = {0};
    for (size_t i = 0; i < shortfalls.count; i++)
        if (!texts_contain(reasons, shortfalls.items[i].reason))
            PUSH(arena, &reasons, shortfalls.items[i].reason);
    return reasons;
}

Json *verdict_json(Arena *arena, Shortfalls shortfalls) {
    Json *report = JSON_OF(arena, {"verdict", verdict_name(shortfalls)});
    json_set(report, "reasons", json_new_texts(arena, verdict_reasons(arena, shortfalls)));
    Json *details = json_set_array(report, "shortfalls");
    for (size_t i = 0; i < shortfalls.count; i++)
        json_append(details, shape_encode(arena, &shortfall_shape, &shortfalls.items[i]));
    return report;
}

void verdict_describe(Buffer *out, const Shortfall *shortfall) {
    buffer_printf(out, "%s: %s\n", shortfall->reason, shortfall->message);
    if (shortfall->cure)
        buffer_printf(out, "    To mend it: %s\n", shortfall->cure);
}

void verdict_print(Cli *cli, Shortfalls shortfalls, const char *when_go) {
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    for (size_t i = 0; i < shortfalls.count; i++)
        verdict_describe(&text, &shortfalls.items[i]);
    print_outcome(cli, verdict_json(cli->arena, shortfalls), "%s%s: %s", buffer_bytes(&text).data,
                  verdict_name(shortfalls), shortfalls.count == 0 ? when_go : "production ops stay refused.");
    cli->exit_code = shortfalls.count == 0 ? EXIT_DONE : EXIT_REFUSED;
}
