/* `capgate tool import`: its flags, and which kind of source they name. */
#include "cli/import/import.h"

#include "cli/config/source.h"
#include "cli/import/mcp.h"
#include "cli/import/openapi/openapi.h"
#include "lib/base/file.h"
#include "proxy/tool.h"

#include <ctype.h>

enum { PREFIX_MAX = 32 };

const Flag import_flags[] = {
    {"openapi", FLAG_TEXT, offsetof(ImportOptions, openapi), "FILE",
     "An OpenAPI 3 or Swagger 2 description, as JSON or YAML; - is stdin."},
    {"base-url", FLAG_TEXT, offsetof(ImportOptions, base_url), "URL",
     "Where that API is, in place of the description's servers."},
    {"auth", FLAG_TEXT, offsetof(ImportOptions, auth), "SCHEME",
     "One of the description's security schemes, or bearer, basic, oauth, header:NAME, query:NAME or none."},
    {"authorize-url", FLAG_TEXT, offsetof(ImportOptions, authorize_url), "URL",
     "With --auth oauth, the vendor's page at which a person consents."},
    {"token-url", FLAG_TEXT, offsetof(ImportOptions, token_url), "URL", "And its token endpoint."},
    {"scope", FLAG_TEXT, offsetof(ImportOptions, scope), "TEXT",
     "And the scopes to ask for, with spaces between."},
    {"ref-root", FLAG_TEXT, offsetof(ImportOptions, ref_root), "FOLDER",
     "Where its $refs may name files. Default its own folder."},
    {"title", FLAG_TEXT, offsetof(ImportOptions, title), "TEXT",
     "In place of its title, by which an import knows its tools."},
    {"replace", FLAG_SWITCH, offsetof(ImportOptions, replace), NULL,
     "Go on though most of that title's tools would be removed."},
    {"mcp-url", FLAG_TEXT, offsetof(ImportOptions, mcp_url), "URL", "A remote MCP server."},
    {"mcp", FLAG_SWITCH, offsetof(ImportOptions, mcp), NULL, "The MCP server whose program follows --."},
    {"prefix", FLAG_TEXT, offsetof(ImportOptions, prefix), "P", "Name the tools P_NAME."},
    {"only", FLAG_TEXTS, offsetof(ImportOptions, only), "NAME", "Import this one; may be repeated."},
    {"secret", FLAG_TEXT, offsetof(ImportOptions, secret), "NAME", "What to call the tools' secret."},
    {"allow-private-address", FLAG_SWITCH, offsetof(ImportOptions, allow_private_address), NULL,
     "Let the tools reach a private or loopback address, and use plain HTTP there."},
    {"reads", FLAG_TEXTS, offsetof(ImportOptions, reads), "NAME,...",
     "These tools of an MCP server only read, so the usual rules ask nobody."},
    {"claimed-reads", FLAG_SWITCH, offsetof(ImportOptions, claimed_reads), NULL,
     "The same for each tool of which the server claims that."},
    {"timeout", FLAG_DURATION, offsetof(ImportOptions, timeout_ms), "DURATION",
     "How long an MCP server may take to start and answer. Default 30s."},
    {"env", FLAG_TEXTS, offsetof(ImportOptions, env), "NAME=VALUE",
     "A variable for a local server; no secret."},
    {"read", FLAG_TEXTS, offsetof(ImportOptions, read), "FOLDER",
     "A folder of the workspace that it may read."},
    {"write", FLAG_TEXTS, offsetof(ImportOptions, write), "FOLDER", "One that it may also write."},
    {"show", FLAG_TEXTS, offsetof(ImportOptions, show), "PATH",
     "A path of this host that it sees, read-only."},
    {"helper", FLAG_TEXTS, offsetof(ImportOptions, helpers), "PROGRAM", "A program that it may start."},
    {"host", FLAG_TEXTS, offsetof(ImportOptions, hosts), "HOST", "A host that it may reach."},
    {"profile", FLAG_TEXTS, offsetof(ImportOptions, profiles), "NAME", "An HTTP profile that it may call."},
    {"secret-file", FLAG_TEXT, offsetof(ImportOptions, secret_file), "FILE",
     "A remote server's bearer token, for the listing alone; - is stdin."},
    {"secret-header", FLAG_TEXT, offsetof(ImportOptions, secret_header), "NAME",
     "Send that as this header, such as X-API-Key."},
    {"oauth", FLAG_SWITCH, offsetof(ImportOptions, oauth), NULL,
     "Sign in though the server lists its tools without."},
    {"per-person", FLAG_SWITCH, offsetof(ImportOptions, per_person), NULL,
     "Each person's agent uses their own token or key. With OAuth this is the default."},
    {"shared-account", FLAG_SWITCH, offsetof(ImportOptions, shared_account), NULL,
     "One account serves the org, and not each person's own."},
    {"client-id", FLAG_TEXT, offsetof(ImportOptions, client_id), "ID",
     "An OAuth client that you registered with the vendor."},
    {"client-secret-name", FLAG_TEXT, offsetof(ImportOptions, client_secret_name), "NAME",
     "With --openapi, the org's secret in which you will set that client's secret."},
    {"client-secret-file", FLAG_TEXT, offsetof(ImportOptions, client_secret_file), "FILE",
     "That client's secret."},
    {"redirect-port", FLAG_NUMBER, offsetof(ImportOptions, redirect_port), "N",
     "The loopback port that your browser comes back to."},
    {"ca-file", FLAG_TEXT, offsetof(ImportOptions, ca_file), "FILE",
     "Authorities for a remote server, in place of the system's."},
    {0},
};

static Result check_options(const Cli *cli, const ImportOptions *options) {
    int sources = !!options->openapi + !!options->mcp_url + options->mcp;
    if (sources > 1 || (sources == 0 && !options->prefix))
        return fail(REASON_USAGE, "give one of --openapi FILE, --mcp-url URL and --mcp -- PROGRAM");
    if (options->mcp && cli->words.count < 2)
        return fail(REASON_USAGE, "--mcp needs the server's program, as in --mcp -- PROGRAM ARG...");
    if (!options->mcp && cli->words.count > 1)
        return fail(REASON_USAGE, "unexpected argument \"%s\"", cli->words.items[1]);
    if (!options->openapi && !options->prefix)
        return fail(REASON_USAGE, "an MCP server needs --prefix, which starts the names of its tools");
    if (!options->openapi && (options->base_url || options->ref_root || options->title || options->replace))
        return fail(REASON_USAGE, "--base-url, --ref-root, --title and --replace go with --openapi");
    if (options->openapi)
        TRY(mcp_import_refuse_flags(options,
                                    FLAGS_OF_ANY_SERVER | FLAGS_OF_LOCAL_SERVER | FLAGS_OF_REMOTE_SERVER));
    if (!options->openapi && options->client_secret_name)
        return fail(REASON_USAGE, "--client-secret-name goes with --openapi");
    bool own_flow = options->authorize_url || options->token_url || options->scope;
    if (own_flow && !(text_equal(options->auth, "oauth") && options->authorize_url && options->token_url))
        return fail(REASON_USAGE,
                    "--auth oauth, --authorize-url and --token-url go together, and --scope with them");
    if (options->per_person && options->shared_account)
        return fail(REASON_USAGE, "give either --per-person or --shared-account");
    if (options->prefix &&
        (!name_is_plain(options->prefix, PREFIX_MAX, "_-") || !isalnum((unsigned char)*options->prefix)))
        return fail(REASON_USAGE,
                    "--prefix takes up to %d letters, digits, _ and -, with a letter or digit first",
                    PREFIX_MAX);
    if (options->secret && !secret_name_valid(options->secret))
        return fail(REASON_USAGE, "--secret takes a secret's name, of up to 64 letters, digits and _ - .");
    return ok();
}

static Result run(Cli *cli) {
    const ImportOptions *options = cli->options;
    const char *folder = cli->words.items[0];
    TRY(check_options(cli, options));
    if (!file_exists(path_join(cli->arena, folder, "manifest.json")))
        return fail(REASON_NOT_FOUND,
                    "%s is not a folder with a manifest.json; `capgate init FOLDER` writes one", folder);
    Import import = {.source = options->prefix, .partial = options->only.count > 0};
    if (options->openapi) {
        Bytes text = {0};
        TRY(source_read(cli->arena, options->openapi, OPENAPI_FILE_MAX, &text));
        TRY(in_context(openapi_import(cli->arena, text, options, &import), "%s", options->openapi));
    } else {
        TRY(mcp_import(cli, folder, &import));
    }
    return import_write(cli, folder, &import);
}

/* A failure may quote the source, whose words must not start a line of their own. */
Result import_run(Cli *cli) {
    const ImportOptions *options = cli->options;
    Result result = run(cli);
    if (succeeded(result) || !options->openapi)
        return result;
    return fail(result.reason, "%s", text_printable(cli->arena, bytes_of(result.message)));
}
