#include "policy/aliases.h"

#include "lib/wire/path.h"
#include "lib/wire/server.h"

static Facts as_op(Arena *arena, const Facts *facts, const Op *program) {
    Op *op = NEW(arena, Op);
    *op = *program;
    op->network = facts->op->network;
    Facts other = *facts;
    other.op = op;
    other.programs = (SessionPrograms){0};
    return other;
}

/* As with a program's output, rules are told the most that there may be. */
static int64_t saved_max(const Facts *facts, const char *path) {
    const Limits *limits = &facts->manifest->limits;
    int64_t quota = workspace_area(path) == AREA_LOGS ? limits->workspace_logs_max_bytes
                                                      : limits->workspace_output_max_bytes;
    return facts->reply_max && (!quota || facts->reply_max < quota) ? facts->reply_max : quota;
}

/* A read asks for one byte, since rules on an op's inline output are not about files. */
static void add_files(Arena *arena, const Facts *facts, Texts paths, OpKind kind, Aliases *aliases) {
    for (size_t i = 0; i < paths.count; i++) {
        if (workspace_area(paths.items[i]) == AREA_NONE)
            continue;
        Op *op = NEW(arena, Op);
        *op = (Op){.kind = kind, .path = paths.items[i], .max_output_bytes = 1};
        Facts other = {op,
                       facts->manifest,
                       facts->mode,
                       facts->run_labels,
                       facts->cleared_rules,
                       .sensitive = facts->sensitive};
        if (kind == OP_ARTIFACT_WRITE) {
            op->reference = "reply";
            other.content_ref_size = saved_max(facts, op->path);
        }
        const char *preface = text_format(arena, "This counts as an %s of %s. ", op_names[kind], op->path);
        PUSH(arena, aliases,
             (Alias){other, preface, .call = facts->op->kind,
                     .declared = !facts->op->body_file && !facts->op->save_as});
    }
}

/* It stays a call too, so that an exception can name its tool. */
static void add_server(Arena *arena, const Facts *facts, OpKind kind, const char *doing, Aliases *aliases) {
    Op *op = NEW(arena, Op);
    *op = *facts->op;
    op->argv = kind == OP_EXEC_ARGV ? op->server->command : (Texts){0};
    Facts other = *facts;
    other.op = op;
    const char *preface = text_format(arena, "Server %s counts as %s. ", op->server->reach.name, doing);
    PUSH(arena, aliases, (Alias){other, preface, .call = op->kind, .declared = true, .counts_as = kind});
}

Aliases aliases_of(Arena *arena, const Facts *facts) {
    Aliases aliases = {0};
    const Op *op = facts->op, *recipient = facts->programs.recipient;
    if (facts->resolved_path)
        PUSH(arena, &aliases,
             (Alias){facts_as_resolved(arena, facts),
                     text_format(arena, "%s leads to %s. ", op->path,
                                 *facts->resolved_path ? facts->resolved_path : "the whole workspace")});
    if (recipient)
        PUSH(arena, &aliases,
             (Alias){as_op(arena, facts, recipient),
                     text_format(arena, "The text would be the input of %s. ",
                                 op_argv(recipient, facts->manifest->allowed_executables).items[0])});
    add_files(arena, facts, facts->sent_paths, OP_ARTIFACT_READ, &aliases);
    add_files(arena, facts, facts->saved_paths, OP_ARTIFACT_WRITE, &aliases);
    if (op->server)
        add_server(arena, facts, OP_EXEC_ARGV, "a program", &aliases);
    if (op->server && op->server->reach.shown.count && (facts->sensitive || facts->read_paths.count > 0))
        add_server(arena, facts, OP_ARTIFACT_READ, "reading the files in its folders", &aliases);
    bool news = facts->connection || facts->sensitive || facts->read_paths.count > 0;
    for (size_t i = 0; news && i < facts->programs.bystanders.count; i++) {
        const Op *program = facts->programs.bystanders.items[i];
        const char *preface = text_format(
            arena,
            "This also counts for %s, which runs in the session; a step in another session would not. ",
            program->language ? "the interpreter" : text_format(arena, "process %s", program->id));
        PUSH(arena, &aliases, (Alias){as_op(arena, facts, program), preface, .bystander = true});
    }
    return aliases;
}

Situation alias_situation(Arena *arena, const Alias *alias) {
    Situation at = situation_of(arena, &alias->facts);
    at.counts_as = alias->counts_as;
    at.kinds |= alias->counts_as ? OP_BIT(alias->counts_as) : 0;
    return at;
}

static bool tests_files(const Clause *clause) {
    return clause_find(clause, "path") || clause_find(clause, "redactionLevel");
}

static bool is_about_files_alone(const Clause *clause, OpKind call) {
    const Condition *egress = clause_find(clause, "egress");
    return (clause_find(clause, "op") || tests_files(clause)) &&
           (!(clause->kinds & OP_BIT(call)) || (egress && !json_truth(egress->source)));
}

static bool tests_reach(const Clause *clause, OpKind kind) {
    Texts ways_out = TEXTS("network", "egress", "connection", "untrusted", "host", "method", "urlPath");
    for (size_t i = 0; i < ways_out.count && kind == OP_EXEC_ARGV; i++)
        if (clause_find(clause, ways_out.items[i]))
            return true;
    return tests_files(clause);
}

/* Which programs the agent may start says nothing of a server's. What programs may reach does. */
static bool is_about_reach(const Rule *rule, OpKind kind) {
    bool about = tests_reach(&rule->when, kind);
    for (size_t i = 0; i < rule->unless.count; i++)
        about |= tests_reach(&rule->unless.items[i], kind);
    return about;
}

/* A bystander's own start has been decided. What is new to it is the files, or the connection. A rule that
 * could match a call has been judged on the call itself, with its files and its tool. */
bool alias_heeds(const Alias *alias, const Rule *rule) {
    bool does_more_than_allow = rule->effect != RULE_ALLOW || rule->mark_sensitive || rule->add_labels.count;
    if (alias->counts_as)
        return does_more_than_allow && !(rule->when.kinds & OP_BIT(alias->call)) &&
               is_about_reach(rule, alias->counts_as);
    if (alias->call)
        return (does_more_than_allow || rule->cap) && is_about_files_alone(&rule->when, alias->call);
    if (!alias->bystander)
        return true;
    bool new_to_it = alias->facts.connection || tests_files(&rule->when);
    for (size_t i = 0; i < rule->unless.count; i++)
        new_to_it |= tests_files(&rule->unless.items[i]);
    return new_to_it && does_more_than_allow;
}

/* A rule that asks lets an op in only because a person will be asked. */
bool alias_admitted_by(const Alias *alias, const Rule *rule) {
    if (rule->effect != RULE_REQUIRE_APPROVAL)
        return rule->effect == RULE_ALLOW;
    return !alias->call || (rule->when.kinds & OP_BIT(alias->call)) || alias_heeds(alias, rule);
}
