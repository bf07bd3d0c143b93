#include "cli/cutover/github.h"

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/version.h"
#include "lib/net/client.h"

#include <string.h>

#define PAGES_MAX 100
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."

typedef struct {
    int64_t id;
    const char *name, *head_sha, *status, *conclusion;
} ListedRun;

typedef struct {
    int64_t total;
    LIST(ListedRun) runs;
} Page;

static const Field run_fields[] = {
    {INT_FIELD("id", ListedRun, id), .required = true},
    {TEXT_FIELD("name", ListedRun, name), .required = true},
    {TEXT_FIELD("head_sha", ListedRun, head_sha), .required = true},
    {TEXT_FIELD("status", ListedRun, status), .required = true},
    {TEXT_FIELD("conclusion", ListedRun, conclusion)},
    {0},
};
static const Shape run_shape = {sizeof(ListedRun), run_fields, .open = true};

static const Field page_fields[] = {
    {INT_FIELD("total_count", Page, total), .required = true},
    {OBJECTS_FIELD("check_runs", Page, runs, &run_shape), .required = true},
    {0},
};
static const Shape page_shape = {sizeof(Page), page_fields, .open = true};

static bool repository_valid(const char *repository) {
    size_t owner = strspn(repository, NAME_CHARACTERS);
    if (owner == 0 || repository[0] == '.' || repository[owner] != '/')
        return false;
    const char *name = repository + owner + 1;
    return name[strspn(name, ".")] != '\0' && name[strspn(name, NAME_CHARACTERS)] == '\0';
}

static Result refusal(const GitHub *github, const char *commit, const HttpReply *reply) {
    const char *wait = http_header(reply->headers, "Retry-After");
    bool spent = text_equal(http_header(reply->headers, "X-RateLimit-Remaining"), "0");
    int64_t reset = 0;
    if ((reply->status == 403 || reply->status == 429) && wait)
        return fail(REASON_RATE_LIMITED, "GitHub asks for a pause of %s seconds", wait);
    if ((reply->status == 403 || reply->status == 429) && spent &&
        text_to_int(http_header(reply->headers, "X-RateLimit-Reset") ?: "", &reset) &&
        reset < INT32_MAX * INT64_C(2))
        return fail(REASON_RATE_LIMITED, "GitHub's rate limit is spent until %s; a token raises it",
                    time_text(reset * SECOND_MS).text);
    if (reply->status == 401)
        return fail(REASON_VENDOR_AUTH_FAILED, "GitHub refused the token");
    if (reply->status == 404 || reply->status == 422)
        return fail(REASON_NOT_FOUND,
                    "GitHub shows no commit %s in %s; push it there, and for a private repository give "
                    "--github-token-file",
                    commit, github->repository);
    return fail(REASON_VENDOR_ERROR, "GitHub answered with status %d", reply->status);
}

static Result make_headers(Arena *arena, const GitHub *github, HttpHeaders *headers) {
    PUSH(arena, headers, (HttpHeader){"Accept", "application/vnd.github+json"});
    PUSH(arena, headers, (HttpHeader){"X-GitHub-Api-Version", "2022-11-28"});
    PUSH(arena, headers, (HttpHeader){"User-Agent", "capgate/" CAPGATE_VERSION});
    if (!github->token_file)
        return ok();
    AUTO_SECRET Secret *token = NULL;
    TRY(secret_read(github->token_file, &token));
    PUSH(arena, headers,
         (HttpHeader){"Authorization", text_format(arena, "Bearer %s", secret_reveal(token).data)});
    return ok();
}

static void keep_required(Arena *arena, const Page *page, CheckRuns *runs) {
    for (size_t i = 0; i < page->runs.count; i++) {
        const ListedRun *run = &page->runs.items[i];
        const char *conclusion =
            text_equal(run->status, "completed") && run->conclusion ? run->conclusion : run->status;
        if (texts_contain(texts_of(required_checks), run->name))
            PUSH(arena, runs, (CheckRun){run->name, run->id, run->head_sha, conclusion});
    }
}

/* Pages are asked for by number, so that the token never goes to an address that a reply named. */
static Result read_pages(HttpClient *client, Arena *arena, const GitHub *github, const char *commit,
                         CheckRuns *runs) {
    HttpCall call = {.reach = REACH_ANY};
    TRY(make_headers(arena, github, &call.headers));
    int base = (int)strlen(github->api_url) - text_ends_with(github->api_url, "/");
    int64_t seen = 0;
    for (int number = 1; number <= PAGES_MAX; number++) {
        call.url =
            text_format(arena, "%.*s/repos/%s/commits/%s/check-runs?filter=latest&per_page=100&page=%d", base,
                        github->api_url, github->repository, commit, number);
        HttpReply reply;
        Page page;
        TRY(http_send(client, arena, &call, &reply));
        if (reply.status != 200)
            return refusal(github, commit, &reply);
        TRY(in_context(shape_parse(arena, &page_shape, reply.body, &page), "GitHub's reply"));
        keep_required(arena, &page, runs);
        seen += (int64_t)page.runs.count;
        if (seen >= page.total)
            return ok();
        if (page.runs.count == 0)
            break;
    }
    return fail(REASON_INVALID_REPLY, "GitHub did not list all of the commit's check runs");
}

Result github_check_runs(Loop *loop, Arena *arena, const GitHub *github, const char *commit,
                         CheckRuns *runs) {
    if (!repository_valid(github->repository))
        return fail(REASON_USAGE, "--repository takes OWNER/NAME");
    if (!text_starts_with(github->api_url, "https://"))
        return fail(REASON_USAGE, "--github-url must start with https://");
    TlsFiles tls = {0};
    if (github->ca_file)
        TRY(file_read_text(arena, github->ca_file, MIB, &tls.authorities));
    *runs = (CheckRuns){0};
    HttpClient *client = http_client_new(loop, tls);
    Result result = read_pages(client, arena, github, commit, runs);
    http_client_free(client);
    return result;
}
