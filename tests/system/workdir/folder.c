#include "tests/system/workdir/folder.h"

Json *python(Background *server, const char *code) {
    const char *arguments = python_arguments(format("import os; os.chdir('output')\n%s", code));
    Json *result = json_get(await_call(server, "exec_argv", arguments), "structuredContent");
    assert_json(result, "{'status':'ok','result':{'exitCode':0}}");
    return result;
}

const char *listing(Background *server) {
    return text_at(
        python(server,
               "print(sorted(os.path.join(d, n)[2:] for d, _, f in os.walk('.') for n in f), end='')"),
        "/result/stdout");
}

const char *notes_of(const Json *result) {
    return json_get(result, "notes") ? shown(json_get(result, "notes")) : "";
}

static Texts list(const char *folder) {
    Texts names = {0};
    assert_ok(directory_list_at(test_arena(), AT_FDCWD, folder, &names));
    return names;
}

const char *names_in(const char *folder) {
    return texts_join(test_arena(), list(folder), " ");
}

const char *conflict_copy(const char *folder, const char *name) {
    Texts names = list(folder), copies = {0};
    for (size_t i = 0; i < names.count; i++)
        if (text_starts_with(names.items[i], format("%s.capgate-conflict-", name)))
            PUSH(test_arena(), &copies, names.items[i]);
    cr_assert_eq(copies.count, 1, "%s", names_in(folder));
    return read_file(in(folder, copies.items[0]));
}

struct stat status_of(const char *path) {
    struct stat status;
    cr_assert_eq(lstat(path, &status), 0, "%s", path);
    return status;
}
