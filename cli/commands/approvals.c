#include "cli/api.h"
#include "cli/print.h"
#include "cli/readable.h"
#include "lib/base/file.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { VOTES_A_CALL = 200, FILE_TEXT_MAX = 64 * 1024 };

typedef struct {
    const char *state;
    const char *run_id;
    int64_t limit;
    bool all_orgs;
    const char *comment;
    bool clear;
    const char *search;
    const char *order;
    bool exact;
} Options;

#define RUN_FLAG \
    { "run", FLAG_TEXT, offsetof(Options, run_id), "ID", "Only this run's." }
#define COMMENT_FLAG \
    { "comment", FLAG_TEXT, offsetof(Options, comment), "TEXT", "The agent receives it." }

static const char *listing_path(Cli *cli, const Options *options) {
    const char *path =
        api_query(cli, api_query(cli, "/v1/approvals", "state", options->state), "runId", options->run_id);
    path = api_query(cli, api_query(cli, path, "search", options->search), "order", options->order);
    return options->all_orgs ? api_every_org(cli, path) : path;
}

/* An id is enough to find an approval, so only --org narrows the search. */
static const char *wherever(Cli *cli, const char *path) {
    return cli->org ? path : api_every_org(cli, path);
}

static Result add_row(Cli *cli, const Json *row, void *table) {
    Json *shown = json_clone(cli->arena, row);
    if (print_is_for_person(cli)) {
        const char *sentence = json_find_text(row, "/readable/sentence");
        json_set_text(shown, "summary", sentence ? sentence : "(see show)");
        json_set(shown, "deadline", json_get(row, json_get(row, "warning") ? "runEndsAt" : "expiresAt"));
    }
    table_add(table, shown);
    return ok();
}

static Result list(Cli *cli) {
    static const TableColumn columns[] = {{"ID", "/id"},           {"ORG", "/org"},
                                          {"STATE", "/state"},     {"OP", "/tool|/op"},
                                          {"RULE", "/ruleId"},     {"DECIDE BY", "/deadline"},
                                          {"REQUEST", "/summary"}, {0}};
    const Options *options = cli->options;
    Table *table = table_new(cli, columns);
    TRY(api_each(cli, listing_path(cli, options), "approvals", options->limit, add_row, table));
    table_finish(table, "No approvals.");
    return ok();
}

/* Each value is made harmless on its own, so that none can fake a line of the form around it. */
static void add_line(Cli *cli, Buffer *out, const char *label, const Json *value) {
    if (!value || (json_type(value) == JSON_ARRAY && json_count(value) == 0))
        return;
    Bytes text = json_type(value) == JSON_STRING ? json_bytes(value) : json_compact(cli->arena, value);
    buffer_printf(out, "%-12s %s\n", label, text_printable(cli->arena, text));
}

#define LINE(label, ...) \
    add_line(cli, out, label, json_new_text(cli->arena, text_format(cli->arena, __VA_ARGS__)))

static void add_lists(Cli *cli, Buffer *out, const Json *approval) {
    const Json *rules = json_get(approval, "requirements"), *votes = json_get(approval, "votes");
    const Json *files = json_get(approval, "files");
    for (size_t i = 0; i < json_count(rules); i++) {
        const Json *rule = json_at(rules, i);
        LINE("Rule", "%s: %lld of %lld approvers, from %s%s", json_get_text(rule, "ruleId"),
             (long long)json_int_or(json_get(rule, "approvers"), 0),
             (long long)json_int_or(json_get(rule, "count"), 1),
             json_compact(cli->arena, json_get(rule, "roles")).data,
             json_truth(json_get(rule, "clearable")) ? "; clearable" : "");
        add_line(cli, out, "", json_get(rule, "description"));
    }
    for (size_t i = 0; i < json_count(votes); i++) {
        const Json *vote = json_at(votes, i);
        LINE("Vote", "%s, by %s (%s)", json_get_text(vote, "decision"), json_get_text(vote, "person"),
             json_get_text(vote, "role"));
        add_line(cli, out, "", json_get(vote, "comment"));
        if (json_truth(json_get(vote, "tokenRevoked")) && !json_truth(json_get(vote, "counts")))
            LINE("", "This vote does not count: the token that cast it was revoked.");
        else if (json_truth(json_get(vote, "unmatched")))
            LINE("", "This vote does not count: nothing shows that it is a different person's.");
    }
    for (size_t i = 0; i < json_count(files); i++) {
        const Json *file = json_at(files, i);
        LINE("File", "%s  %lld bytes, %s: %s",
             json_get_text(file, "artifactId") ? json_get_text(file, "artifactId") : "-",
             (long long)json_int_or(json_get(file, "size"), 0), json_get_text(file, "redactionLevel"),
             json_get_text(file, "path"));
    }
    if (json_truth(json_get(approval, "filesTruncated")))
        LINE("", "and more files");
}

static const char *file_path(Cli *cli, const char *id, const char *path) {
    return api_path(cli, "/v1/approvals/%s/file?path=%s", id, path);
}

static Result read_named_file(Cli *cli, const Json *approval, const char *path, Bytes *content) {
    AUTO_CLOSE int fd = memfd_create("named", MFD_CLOEXEC);
    if (fd < 0)
        return fail_errno("memfd_create");
    TRY(api_download(cli,
                     api_query(cli, file_path(cli, json_get_text(approval, "id"), path), "org",
                               json_get_text(approval, "org")),
                     fd));
    if (lseek(fd, 0, SEEK_SET) < 0)
        return fail_errno("lseek");
    return fd_read_all(cli->arena, fd, FILE_TEXT_MAX, content);
}

/* Text is printed until FILE_TEXT_MAX of it has been. */
static Result add_named_files(Cli *cli, Buffer *out, const Json *approval) {
    const Json *files = json_get(approval, "namedFiles");
    int64_t room = FILE_TEXT_MAX;
    add_line(cli, out, "Leads to", json_get(approval, "resolvedPath"));
    add_line(cli, out, "Via links", json_get(approval, "namedLinks"));
    add_line(cli, out, "Start-up", json_get(approval, "startupFiles"));
    for (size_t i = 0; i < json_count(files); i++) {
        const Json *file = json_at(files, i);
        const char *path = json_get_text(file, "path");
        int64_t size = json_int_or(json_get(file, "size"), 0);
        bool allowed = json_truth(json_get(file, "canRead"));
        Bytes content = {0};
        buffer_append_byte(out, '\n');
        LINE("It names", "%s, %lld bytes", path, (long long)size);
        add_line(cli, out, "", json_get(file, "contentHash"));
        if (allowed && size <= room)
            TRY(read_named_file(cli, approval, path, &content));
        room -= (int64_t)content.size;
        if (!allowed)
            LINE("", "Your role may not read it.");
        else if (content.data && utf8_valid(content) && !bytes_contains(content, BYTES("\0")))
            readable_write_block(cli->arena, out, 2, content);
        else
            LINE("", "To read it: capgate approvals file %s PATH > FILE", json_get_text(approval, "id"));
    }
    if (json_truth(json_get(approval, "namedFilesTruncated")))
        LINE("", "It may name more files than these.");
    return ok();
}

static void add_session(Cli *cli, Buffer *out, const Json *session) {
    const Json *steps = json_get(session, "steps"), *recipient = json_get(session, "recipient");
    buffer_append_byte(out, '\n');
    LINE("Session", "%s, with network %s%s", json_get_text(session, "id"), json_get_text(session, "network"),
         json_truth(json_get(session, "opens")) ? "; this step opens it" : "");
    if (recipient) {
        LINE("Text goes to", "%s", json_get_text(recipient, "sentence"));
        readable_write(cli->arena, out, recipient);
    }
    if (json_truth(json_get(session, "stepsTruncated")))
        LINE("", "It has had older steps than these; see the run's ops.");
    for (size_t i = 0; i < json_count(steps); i++) {
        const Json *step = json_at(steps, i), *readable = json_get(step, "readable");
        const char *sentence =
            readable ? json_get_text(readable, "sentence") : "(too large, or not for this reader)";
        LINE("Earlier step", "%s, %s%s: %s", json_get_text(step, "opId"),
             json_text(json_find(step, "/ending/text")),
             json_truth(json_get(step, "mayStillRun")) ? ", may still run" : "", sentence);
        readable_write(cli->arena, out, readable);
    }
}

static void add_exact(Cli *cli, Buffer *out, const Json *approval) {
    add_line(cli, out, "Headers", json_find(approval, "/call/headers"));
    add_line(cli, out, "Body", json_find(approval, "/call/body"));
    for (size_t i = 0; i < json_count(json_find(approval, "/call/parts")); i++)
        add_line(cli, out, "Part", json_at(json_find(approval, "/call/parts"), i));
    buffer_printf(out, "%s", json_pretty(cli->arena, json_get(approval, "request")).data);
}

static Result show_one(Cli *cli, const char *path, bool exact) {
    static const char *const lines[][2] = {
        {"Approval", "/id"},     {"State", "/state"},           {"Because", "/reason"},
        {"Org", "/org"},         {"Specialist", "/specialist"}, {"Acting for", "/onBehalfOf"},
        {"Run", "/runId"},       {"Labels", "/runLabels"},      {"Expires", "/expiresAt"},
        {"Warning", "/warning"}, {"Account of", "/account"},    {"Method", "/call/method"},
        {"URL", "/call/url"},    {"Saves as", "/call/saveAs"}};
    Json *approval = NULL;
    TRY(api_get(cli, path, &approval));
    AUTO_BUFFER Buffer text = buffer_new(BUFFER_ROOMY);
    Buffer *out = &text;
    for (size_t i = 0; i < COUNT(lines); i++)
        add_line(cli, out, lines[i][0], json_find(approval, lines[i][1]));
    if (json_get(approval, "screenshot"))
        LINE("Screenshot", "capgate approvals screenshot %s > page.png", json_get_text(approval, "id"));
    add_lists(cli, out, approval);
    buffer_append_byte(out, '\n');
    const Json *readable = json_get(approval, "readable");
    LINE("Request", "%s", readable ? json_get_text(readable, "sentence") : "(erased, or not for your role)");
    if (readable && exact)
        add_exact(cli, out, approval);
    else
        readable_write(cli->arena, out, readable);
    if (json_get(approval, "session"))
        add_session(cli, out, json_get(approval, "session"));
    if (!cli->json)
        TRY(add_named_files(cli, out, approval));
    print_outcome(cli, approval, "%s", buffer_bytes(out).data);
    return ok();
}

static Result print_file(Cli *cli) {
    if (isatty(STDOUT_FILENO))
        return fail(REASON_USAGE,
                    "a terminal would act on what the file holds; redirect it into a file or a pager");
    return api_download(cli, wherever(cli, file_path(cli, cli->words.items[0], cli->words.items[1])),
                        STDOUT_FILENO);
}

static Result screenshot(Cli *cli) {
    if (isatty(STDOUT_FILENO))
        return fail(REASON_USAGE, "it is a PNG; redirect it into a file");
    return api_download(cli, wherever(cli, api_path(cli, "/v1/approvals/%s/screenshot", cli->words.items[0])),
                        STDOUT_FILENO);
}

static Result show(Cli *cli) {
    const Options *options = cli->options;
    for (size_t i = 0; i < cli->words.count; i++)
        TRY(show_one(cli, wherever(cli, api_path(cli, "/v1/approvals/%s", cli->words.items[i])),
                     options->exact));
    return ok();
}

static void print_result(Cli *cli, const Json *result) {
    const Json *approval = json_get(result, "approval");
    if (!approval)
        print_failure(cli, fail(reason_from_name(json_get_text(result, "reason")), "%s",
                                json_get_text(result, "message")));
    else if (text_equal(json_get_text(approval, "state"), "pending"))
        print_outcome(cli, approval, "%s has your approval, and needs %lld more.",
                      json_get_text(approval, "id"),
                      (long long)json_int_or(json_get(approval, "approversNeeded"), 1));
    else
        print_outcome(cli, approval, "%s %s.", json_get_text(approval, "id"),
                      json_get_text(approval, "state"));
}

static Result vote(Cli *cli, Texts ids, const char *org, const char *decision, const Options *options) {
    for (size_t start = 0; start < ids.count; start += VOTES_A_CALL) {
        Json *body = json_new_object(cli->arena), *votes = json_set_array(body, "votes"), *reply = NULL;
        for (size_t i = start; i < ids.count && i < start + VOTES_A_CALL; i++) {
            Json *entry = json_append_object(votes);
            json_set_text(entry, "id", ids.items[i]);
            json_set_text(entry, "decision", decision);
            json_set_text(entry, "comment", options->comment);
            json_set_bool(entry, "clear", options->clear);
        }
        const char *path =
            org ? api_path(cli, "/v1/approvals/votes?org=%s", org) : wherever(cli, "/v1/approvals/votes");
        TRY(api_post(cli, path, body, &reply));
        for (size_t i = 0; i < json_count(json_get(reply, "results")); i++)
            print_result(cli, json_at(json_get(reply, "results"), i));
    }
    return ok();
}

static Result vote_on_each(Cli *cli) {
    return vote(cli, cli->words, NULL, cli->command->data, cli->options);
}

/* The next answer: its first word's letter, and the rest of the line as a comment. 'q' at the end of input.
 */
static char ask(Cli *cli, bool clearable, const char **comment) {
    for (;;) {
        char line[4096];
        print_notice(cli, "a(pprove), %sd(eny), s(kip) or q(uit), then any comment:",
                     clearable ? "c(lear for the run), " : "");
        if (!fgets(line, sizeof line, stdin))
            return 'q';
        Bytes rest = bytes_trim(bytes_of(line)), word = {0};
        bytes_split(&rest, ' ', &word);
        *comment = rest.size ? text_from(cli->arena, bytes_trim(rest)) : NULL;
        static const char *const answers[] = {"approve", "deny", "skip", "quit", "clear"};
        for (size_t i = 0; i < COUNT(answers) - !clearable; i++)
            if (bytes_is(word, answers[i]) || (word.size == 1 && word.data[0] == answers[i][0]))
                return answers[i][0];
    }
}

static Result review_row(Cli *cli, const Json *row, void *quit) {
    if (!json_truth(json_get(row, "canApprove")))
        return ok();
    TRY(show_one(
        cli, api_path(cli, "/v1/approvals/%s?org=%s", json_get_text(row, "id"), json_get_text(row, "org")),
        false));
    Options options = {0};
    char answer = ask(cli, json_truth(json_get(row, "canClear")), &options.comment);
    options.clear = answer == 'c';
    *(bool *)quit = answer == 'q';
    if (answer == 'q' || answer == 's')
        return answer == 's' ? ok() : fail_plainly(REASON_CANCELLED);
    return vote(cli, TEXTS(json_get_text(row, "id")), json_get_text(row, "org"),
                answer == 'd' ? "deny" : "approve", &options);
}

static Result review(Cli *cli) {
    bool quit = false;
    Result reviewed = api_each(cli, listing_path(cli, cli->options), "approvals", 0, review_row, &quit);
    if (succeeded(reviewed))
        print_notice(cli, "Nothing else waits for you.");
    return quit ? ok() : reviewed;
}

static const Flag list_flags[] = {
    {"state", FLAG_TEXT, offsetof(Options, state), "STATE",
     "pending, approved, denied, expired, voided or all.", "pending"},
    {"search", FLAG_TEXT, offsetof(Options, search), "WORDS", "Only those that hold all these words."},
    {"order", FLAG_TEXT, offsetof(Options, order), "ORDER", "Which come first: oldest or newest."},
    RUN_FLAG,
    EVERY_ORG_FLAG(Options),
    LIMIT_FLAG(Options),
    {0},
};
static const Flag show_flags[] = {
    {"exact", FLAG_SWITCH, offsetof(Options, exact), NULL,
     "Print the request as JSON, and the body that would be sent."},
    {0},
};
static const Flag review_flags[] = {RUN_FLAG, EVERY_ORG_FLAG(Options), {0}};
static const Flag approve_flags[] = {
    COMMENT_FLAG,
    {"clear", FLAG_SWITCH, offsetof(Options, clear), NULL,
     "Also clear the rule for the rest of the run, if it allows that."},
    {0},
};
static const Flag deny_flags[] = {COMMENT_FLAG, {0}};

const Command approvals_command = {
    "approvals",
    "Decide ops that wait for a person.",
    list,
    FLAGS(list_flags, Options),
    .subcommands =
        (const Command[]){
            {"list", "List approvals; by default the pending ones, oldest first.", list,
             FLAGS(list_flags, Options), .examples = "capgate approvals list --all-orgs"},
            {"show", "Show a request, its rules and the files that it names.", show, "ID...",
             FLAGS(show_flags, Options), .examples = "capgate approvals show apr_01"},
            {"file", "Print a file that a request names, from its snapshot.", print_file, "ID PATH",
             .examples = "capgate approvals file apr_01 input/close.py > close.py"},
            {"screenshot", "Print the page that made a held browser request, as a PNG.", screenshot, "ID",
             .examples = "capgate approvals screenshot apr_01 > page.png"},
            {"approve", "Let ops go on.", .data = "approve", .run = vote_on_each, "ID...",
             FLAGS(approve_flags, Options),
             .examples = "capgate approvals approve apr_01 apr_02 --comment 'Checked against the ledger.'"},
            {"deny", "Refuse ops, and tell the agent why.", .data = "deny", .run = vote_on_each, "ID...",
             FLAGS(deny_flags, Options),
             .examples = "capgate approvals deny apr_01 --comment 'Wrong customer.'"},
            {"review", "Go through what waits for you, one by one.", review, FLAGS(review_flags, Options),
             .examples = "capgate approvals review --all-orgs"},
            {0}},
};
