#include "cli/consent.h"

#include "cli/print.h"
#include "lib/net/server.h"
#include "proxy/discovery.h"

#define WAIT_MS (10 * MINUTE_MS)
#define REDIRECT_PATH "/callback"

typedef struct {
    Arena *arena;
    const char *state;
    ConsentAnswer answer; /* has a state once it has come */
    Signal arrived;
} Waiting;

/* Any page or program on this host can call the port, so only the first request with our state counts. */
static void take_answer(HttpRequest *request, void *context) {
    Waiting *waiting = context;
    HttpParameters query = request->query;
    const char *state = http_parameter(query, "state");
    bool ours = text_equal(request->path, REDIRECT_PATH) && !waiting->answer.state && state &&
                hash_equal(hash_of(bytes_of(state)), hash_of(bytes_of(waiting->state)));
    http_set_header(request, "Cache-Control", "no-store");
    http_reply(request, ours ? 200 : 404, "text/plain; charset=utf-8",
               bytes_of(ours
                            ? "capgate has the answer. You can close this page and go back to the terminal.\n"
                            : "capgate is not waiting for this.\n"));
    if (!ours)
        return;
    Arena *arena = waiting->arena;
    waiting->answer =
        (ConsentAnswer){.state = waiting->state,
                        .code = text_copy(arena, http_parameter(query, "code")),
                        .issuer = text_copy(arena, http_parameter(query, "iss")),
                        .error = text_copy(arena, http_parameter(query, "error")),
                        .error_description = text_copy(arena, http_parameter(query, "error_description"))};
    signal_wake_all(&waiting->arrived);
}

static Result ask_person(Cli *cli, HttpClient *client, const ConsentOrder *order, Discovery *found,
                         Waiting *waiting) {
    if (order->client_id)
        found->terms.client = discovery_known_client(found, order->client_id, order->client_secret);
    else if (found->registration_url)
        TRY(discovery_register(client, cli->arena, found, &found->terms.client));
    else
        return fail(
            REASON_USAGE,
            "The issuer %s registers no client by itself. Register one there with a redirect URL such as %s, "
            "and give its id with --client-id.",
            oauth_quote(cli->arena, found->terms.issuer), found->terms.redirect_uri);
    print_notice(
        cli,
        "%s lists its tools only to someone who has signed in. Open this link in a browser on this host:\n%s",
        order->url.authority, consent_url(cli->arena, &found->terms, waiting->state, (TextPairs){0}));
    while (!waiting->answer.state)
        if (!signal_wait_idle(cli->loop, &waiting->arrived, WAIT_MS))
            return fail(REASON_TIMEOUT, "No answer came from the browser.");
    return ok();
}

Result consent_obtain(Cli *cli, HttpClient *client, const ConsentOrder *order, Consent *consent) {
    Arena *arena = cli->arena;
    Discovery found = {.server = order->url, .terms.allow_private_address = order->allow_private_address};
    BearerChallenge challenge = challenge_read(arena, order->challenge);
    if (order->challenge.count == 0)
        TRY(discovery_probe(client, arena, &found, &challenge));
    TRY(discovery_run(client, arena, challenge, &found));

    Waiting *waiting = NEW(arena, Waiting); /* a handler may outlast this function */
    *waiting = (Waiting){.arena = arena, .state = random_hex(arena, 32)};
    HttpServerOptions options = {.address = text_format(arena, "127.0.0.1:%lld", (long long)order->port),
                                 .plain = true,
                                 .handler = take_answer,
                                 .context = waiting,
                                 .connections_max = 64};
    HttpServer *server;
    TRY(http_server_start(cli->loop, &options, &server));
    found.terms.redirect_uri =
        text_format(arena, "http://127.0.0.1:%d" REDIRECT_PATH, http_server_port(server));
    Result asked = ask_person(cli, client, order, &found, waiting);
    http_server_stop(server);
    TRY(asked);
    *consent = (Consent){.terms = found.terms};
    TRY(consent_redeem(client, arena, &consent->terms, &waiting->answer, &consent->token));
    consent->access_token = consent->token.access_token;
    return ok();
}

void consent_end(Cli *cli, HttpClient *client, const Consent *consent) {
    if (!consent->access_token || !consent->terms.revoke_url)
        return;
    Result revoked = consent_revoke(client, cli->arena, &consent->terms, &consent->token);
    if (failed(revoked))
        print_notice(cli, "The token for the listing was not given back, and is left to expire. %s",
                     revoked.message);
}
