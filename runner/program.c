#include "runner/program.h"

#include "lib/base/file.h"
#include "lib/base/version.h"
#include "runner/streams.h"

#include <stdio.h>

enum { EXIT_FAILED = 1, EXIT_MISUSED = 2 };

static const Flag gateway_flags[] = {
    RUNNER_FLAG("gateway-url", FLAG_TEXT, gateway_url, "URL", "The gateway's machine listener.",
                .required = true),
    RUNNER_FLAG("ca-file", FLAG_TEXT, ca_file, "FILE", "Its authority, if the system does not trust it."),
    RUNNER_FLAG("bootstrap-token-file", FLAG_TEXT, bootstrap_token_file, "FILE",
                "The single-use token: a path, or fd:N.", .required = true),
    {0},
};

static const Flag output_flags[] = {
    RUNNER_FLAG("json", FLAG_SWITCH, json, NULL, "Print results and failures as JSON."),
    {0},
};

Result program_connect(RunnerProgram *program, Runner **runner) {
    const RunnerOptions *options = &program->options;
    if (!text_starts_with(options->gateway_url, "https://"))
        return fail(REASON_USAGE, "--gateway-url must start with https://");
    AUTO_SECRET Secret *token = NULL;
    TRY(in_context(secret_read(options->bootstrap_token_file, &token), "the bootstrap token"));
    RunnerSettings settings = {.gateway_url = options->gateway_url,
                               .bootstrap_token = token,
                               .sandbox_mode = options->sandbox_mode,
                               .patience_ms = options->patience_ms};
    if (options->ca_file)
        TRY(file_read_text(program->arena, options->ca_file, MIB, &settings.authorities));
    return runner_start(program->loop, program->arena, &program->build, &settings, runner);
}

static Result seal_show(RunnerProgram *program) {
    const Build *build = &program->build;
    Json *shown = json_new_object(program->arena);
    json_set_text(shown, "name",
                  seal_build_name(program->arena, &build->seal, build->manifest.policy_hash,
                                  build->manifest.manifest_hash));
    json_set_hash(shown, "runnerHash", build->hash);
    json_set_text(shown, "buildId", build->seal.build_id);
    json_set_bool(shown, "minimal", build->seal.minimal);
    Json *keys = json_set_array(shown, "trustedKeyIds");
    for (size_t i = 0; i < build->trusted.count; i++)
        json_append(keys, json_new_text(program->arena, key_id(build->trusted.items[i]).text));
    json_set(shown, "manifest", build->manifest.document);
    if (program->options.json)
        puts(json_compact(program->arena, shown).data);
    else
        fputs(json_pretty(program->arena, shown).data, stdout);
    return ok();
}

const RunnerMode seal_mode = {"seal", "Show this build's hash and what is sealed into it.", .run = seal_show};

static void help_show(const RunnerMode *const *modes, const RunnerMode *mode) {
    AUTO_BUFFER Buffer help = buffer_new(BUFFER_ROOMY);
    buffer_printf(&help, "%s\n\nUsage:\n  capgate-runner %s [FLAGS] %s\n\nFlags:\n", mode->summary,
                  mode->name, mode->arguments ? mode->arguments : "");
    flags_describe(&help, output_flags);
    if (mode->flags) {
        flags_describe(&help, mode->flags);
        buffer_append_text(&help, "\nFlags that are also CAPGATE_* variables:\n");
        flags_describe(&help, gateway_flags);
    }
    buffer_append_text(&help, "\nModes of this build:\n");
    for (const RunnerMode *const *each = modes; *each; each++)
        buffer_printf(&help, "  %-5s %s\n", (*each)->name, (*each)->summary);
    fputs(buffer_bytes(&help).data, stdout);
}

static Result mode_choose(Arena *arena, const RunnerMode *const *modes, Texts *line,
                          const RunnerMode **mode) {
    *mode = modes[0];
    if (line->count == 0 || line->items[0][0] == '-')
        return ok();
    Texts names = {0};
    for (const RunnerMode *const *each = modes; *each; each++) {
        if (text_equal((*each)->name, line->items[0])) {
            *mode = *each;
            *line = (Texts){line->items + 1, line->count - 1};
            return ok();
        }
        PUSH(arena, &names, (*each)->name);
    }
    return fail(REASON_USAGE, "this build has no mode \"%s\"; it has: %s", line->items[0],
                texts_join(arena, names, ", "));
}

static Result invoke(RunnerProgram *program, const RunnerMode *const *modes, Texts line) {
    if (line.count == 1 && text_equal(line.items[0], "--version")) {
        printf("capgate-runner %s (%s)\n", CAPGATE_VERSION, capgate_commit);
        return ok();
    }
    program->line = line;
    const RunnerMode *mode = NULL;
    TRY(mode_choose(program->arena, modes, &line, &mode));
    FlagGroup groups[] = {{output_flags, &program->options},
                          {mode->flags, &program->options},
                          {gateway_flags, &program->options, true}};
    Arguments arguments = {0};
    TRY(flags_parse(program->arena, line, groups, mode->flags ? COUNT(groups) : 1, &arguments));
    if (arguments.help) {
        help_show(modes, mode);
        return ok();
    }
    if (!mode->arguments && arguments.words.count > 0)
        return fail(REASON_USAGE, "unexpected argument \"%s\"", arguments.words.items[0]);
    if (mode->arguments && arguments.words.count == 0)
        return fail(REASON_USAGE, "%s is missing", mode->arguments);
    program->words = arguments.words;
    TRY(build_load(program->arena, &program->build));
    return mode->run(program);
}

static void failure_show(const RunnerProgram *program, Result failure) {
    if (program->options.json) {
        Json *problem =
            JSON_OF(program->arena, {"reason", reason_name(failure.reason)}, {"message", failure.message});
        fprintf(stderr, "%s\n", json_compact(program->arena, problem).data);
    } else if (failure.reason == REASON_USAGE || failure.reason == REASON_INTERNAL) {
        notice("%s", failure.message);
    } else {
        notice("%s (%s)", failure.message, reason_name(failure.reason));
    }
}

int program_main(const RunnerMode *const *modes, int argc, char **argv) {
    RunnerProgram program = {.loop = loop_new(), .arena = arena_new()};
    Result result =
        invoke(&program, modes, (Texts){(const char **)argv + 1, argc > 0 ? (size_t)argc - 1 : 0});
    if (failed(result)) {
        failure_show(&program, result);
        if (program.exit_code <= EXIT_FAILED)
            program.exit_code = result.reason == REASON_USAGE ? EXIT_MISUSED : EXIT_FAILED;
    }
    arena_free(program.arena);
    loop_free(program.loop);
    return program.exit_code;
}
