#include "tests/support/person.h"
#include "tests/support/agent.h"

static void release_client(void *client) {
    http_client_free(client);
}

Person *person_new(const Stack *stack, const char *name, Texts roles) {
    Texts arguments = TEXTS("token", "create", name, "--json");
    for (size_t i = 0; i < roles.count; i++)
        arguments = texts_then(arguments, TEXTS("--role", roles.items[i]));
    Ran made = stack_command(stack, NULL, arguments);
    assert_exit(made, 0);
    const char *token = text_at(made.lines, "/0/token");
    TlsFiles tls = {.authorities = bytes_of(stack_file(stack, "/caFile"))};
    Person *person = NEW(test_arena(), Person);
    *person = (Person){stack,
                       text_at(made.lines, "/0/id"),
                       write_file(scratch_folder(), "token", token),
                       {test_loop(), http_client_new(test_loop(), tls), text_at(stack->context, "/apiUrl")}};
    PUSH(test_arena(), &person->remote.headers, (HttpHeader){"Authorization", format("Bearer %s", token)});
    arena_defer(test_arena(), release_client, person->remote.client);
    return person;
}

Json *person_call(Person *person, const char *method, const char *path, const char *body) {
    RemoteCall call = {method, path, bytes_of(body ? quoted("%s", body) : NULL), .wait_ms = MINUTE_MS};
    return reply_or_problem(&person->remote, &call);
}

Ran person_command(const Person *person, const char *input, Texts arguments) {
    return run_program(texts_then(TEXTS(build_path("cmd/capgate")), arguments),
                       TEXTS(format("CAPGATE_DIR=%s", person->stack->directory),
                             format("CAPGATE_ORG=%s", person->stack->org),
                             format("CAPGATE_TOKEN_FILE=%s", person->token_file)),
                       input);
}
