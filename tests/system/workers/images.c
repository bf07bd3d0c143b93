/* Root file systems: importing them, and how a worker fetches and verifies one. */
#include "tests/system/workers/stand_in.h"

#include <stdlib.h>
#include <unistd.h>

static const char *imported(const Stack *stack, Texts arguments) {
    Ran ran = stack_command(stack, NULL, arguments);
    assert_exit(ran, 0);
    return text_from(test_arena(), bytes_trim(bytes_of(ran.out)));
}

/* cat with its libraries, a link, a hard link, a FIFO, and a file that only its owner may read. */
static const char *small_root(const char *greeting) {
    const char *root = scratch_folder();
    write_file(root, "opt/Q3 résumé 報告/greeting", greeting);
    const char *script =
        "cd \"$0\"; cp --parents -L /usr/bin/cat $(ldd /usr/bin/cat | grep -o '/[^ ]*') .; chmod "
        "600 opt/*/*;"
        "ln opt/*/greeting opt/twin; ln -s twin opt/link; mkfifo opt/fifo; chmod u+s usr/bin/cat";
    assert_exit(run("sh", "-ec", script, root), 0);
    return root;
}

static Json *greet_from(Stack *stack, const char *digest) {
    stack_apply(stack, format("{'image':'%s'}", digest), NULL);
    return run_op(
        stack,
        "{'op':'exec_argv','args':{'argv':['/usr/bin/cat','/opt/link','/opt/Q3 résumé 報告/greeting']}}");
}

Test(images, a_folder_and_its_tar_are_one_image_that_workers_fetch_and_verify) {
    Stack *stack = stack_org(NULL, NULL), *other = stack_org(NULL, NULL);
    const char *root = small_root(stack->org), *tar = format("%s/root.tgz", scratch_folder());
    const char *digest = imported(stack, TEXTS("image", "import", root, "--name", "small"));
    assert_exit(run("tar", "--sort=name", "--format=pax", "-czf", tar, "-C", root, "."), 0);
    cr_assert_str_eq(imported(stack, TEXTS("image", "import", tar)), digest);
    cr_assert(find_match(capgate(stack, "image", "list").lines, "{'digest':'%s','name':'small'}", digest));
    stack_await_event(stack, "{'type':'admin.image.imported','image':'%s'}", digest);

    Json *foreign = greet_from(other, digest);
    assert_json(foreign, "{'status':'failed','reason':'image_invalid'}");
    assert_mentions(text_at(foreign, "/message"), "capgate image import");
    assert_json(greet_from(stack, digest), "{'result':{'stdout':'%s%s'},'evidence':{'image':'%s'}}",
                stack->org, stack->org, digest);
    /* That the worker now has it does not make it the other org's. */
    assert_json(greet_from(other, digest), "{'reason':'image_invalid'}");

    const char *shared = imported(stack, TEXTS("image", "import", small_root(other->org), "--all-orgs"));
    const char *flip = format(
        "update chunks set content = set_byte(content, 600, get_byte(content, 600) # 1) "
        "where org = 'system' and hash = (select p.hash from blob_chunks p join blobs b using (org, upload) "
        "where number = 1 and hash_text(b.hash) = '%s')",
        shared);
    stack_sql(stack, flip);
    assert_json(greet_from(other, shared), "{'status':'failed','reason':'image_invalid'}");
    stack_sql(stack, flip);
    assert_json(greet_from(other, shared), "{'status':'ok'}");
    assert_exit(capgate(stack, "image", "remove", digest), 0);
    assert_json(greet_from(stack, digest), "{'reason':'image_invalid'}");
    assert_mentions(capgate(stack, "image", "remove", digest).err, "has no image");
}

Test(images, what_is_no_root_file_system_is_refused_by_name) {
    Stack *stack = stack_org(NULL, NULL);
    const char *folder = scratch_folder(), *tar = format("%s/bad.tar", scratch_folder());
    const char *text = write_file(folder, "manifest.json", "[]");
    assert_mentions(capgate(stack, "image", "import", text).err, "neither a folder nor a tar");
    assert_mentions(capgate(stack, "image", "import", folder).err, "not a root file system");
    assert_mentions(capgate(stack, "image", "import", format("%s/absent", folder)).err, "No such file");
    assert_exit(run("tar", "-cf", tar, "-C", folder, "manifest.json"), 0);
    assert_mentions(capgate(stack, "image", "import", tar).err, "docker export");
    assert_exit(run("tar", "-cPf", tar, "--transform=s,^,usr/../../,", "-C", folder, "manifest.json"), 0);
    assert_mentions(capgate(stack, "image", "import", tar).err, "leads outside");
    assert_exit(run("tar", "-cf", tar, "-C", "/", "usr/bin/cat"), 0);
    cr_assert(truncate(tar, 4096) == 0);
    assert_mentions(capgate(stack, "image", "import", tar).err, "usr/bin/cat");
    cr_assert_not(find_match(capgate(stack, "image", "list").lines, "{'org':'%s'}", stack->org));
}

/* The recipe downloads some 100 MB of packages, so it runs only when asked for. */
Test(images, the_pandas_recipe_works) {
    skip_unless(getenv("CAPGATE_TEST_IMAGES") && path_search(test_arena(), "mmdebstrap"),
                "mmdebstrap, a Debian mirror and CAPGATE_TEST_IMAGES=1");
    Stack *stack = stack_org(NULL, NULL);
    const char *tar = format("%s/pandas.tar", scratch_folder());
    ChildOutput built;
    ChildPlan recipe = {TEXTS(source_path("examples/images/pandas"), tar), .inherit_environment = true};
    assert_ok(child_run(test_loop(), test_arena(), &recipe, BYTES(""), HOUR_MS, &built));
    cr_assert_eq(built.exit_code, 0, "%s", built.err.data);
    const char *digest = imported(stack, TEXTS("image", "import", tar));
    stack_apply(stack, format("{'image':'%s'}", digest), NULL);
    const char *sales =
        write_file(scratch_folder(), "sales.csv", "region,amount\nnorth,2\nsouth,3\nnorth,5\n");
    const char *code =
        "import pandas; sales = pandas.read_csv('input/sales.csv')\n"
        "sales.to_excel('output/sales.xlsx')\n"
        "print(pandas.read_excel('output/sales.xlsx').groupby('region').amount.sum().to_json())";
    Ran ran = capgate(stack, "exec", "--timeout", "5m", "--in", sales, "--", "/usr/bin/python3", "-c", code);
    cr_assert_str_eq(ran.out, "{\"north\":7,\"south\":3}\n", "%s", ran.err);
}
