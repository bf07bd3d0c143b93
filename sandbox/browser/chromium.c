/* Starting Chromium, confined like any other program of a sandbox. */
#include "sandbox/browser/browser.h"

#include "lib/base/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define LOG_PATH "/tmp/chromium.log"
enum { COMMANDS_FD = 3, REPLIES_FD, FIRST_FREE_FD };

static const char *const switches[] = {
    "--headless", "--remote-debugging-pipe", "--no-startup-window", "--user-data-dir=/runtime/home/profile",
    /* Its own sandbox needs namespaces, which this one denies. Without that, a process for each site would
     * protect little, and one process lets a step reach into frames. */
    "--no-sandbox", "--disable-site-isolation-trials", "--disable-gpu", "--disable-dev-shm-usage",
    "--disable-features=IsolateOrigins,site-per-process,IsolateSandboxedIframes,"
    "BackForwardCache,Prerender2,HttpsUpgrades,"
    "HttpsFirstBalancedModeAutoEnable,AutofillServerCommunication,OptimizationHints,Translate,MediaRouter,"
    "PaintHolding,Reporting,NetworkErrorLogging,SpareRendererForSitePerProcess,WebUIOmniboxPopup,"
    "WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton,AimEnabled,LensOverlay,PreconnectToSearch",
    /* Nothing of its own accord */
    "--no-first-run", "--no-default-browser-check", "--disable-background-networking",
    "--disable-component-update", "--disable-default-apps", "--disable-extensions",
    "--disable-component-extensions-with-background-pages", "--disable-sync", "--disable-breakpad",
    "--disable-crash-reporter", "--disable-field-trial-config", "--disable-quic", "--no-pings",
    "--password-store=basic", "--mute-audio", "--hide-scrollbars", "--disable-popup-blocking",
    "--disable-hang-monitor", "--disable-backgrounding-occluded-windows", "--disable-renderer-backgrounding",
    "--disable-background-timer-throttling", "--enable-features=CDPScreenshotNewSurface", "--log-level=3",
    NULL};

static Result find_program(Browser *browser, const char **path) {
    Texts programs = browser_programs(browser->arena, browser->shell->grant.env);
    for (size_t i = 0; i < programs.count; i++) {
        AUTO_CLOSE int fd = open(programs.items[i], O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        *path = programs.items[i];
        if (fd >= 0)
            return shell_send(SHELL_CONTROL_FD, &(ShellMessage){.type = SHELL_STARTING}, fd);
    }
    return fail(REASON_BROWSER_UNAVAILABLE,
                "The sandbox has no Chromium at %s. Install it on the worker or in the manifest's image, or "
                "name it with CHROMIUM_PATH in the manifest's env.",
                texts_join(browser->arena, programs, ", "));
}

static bool limit(int resource, int64_t most) {
    return most == 0 || setrlimit(resource, &(struct rlimit){(rlim_t)most, (rlim_t)most}) == 0;
}

static _Noreturn void become_chromium(const Shell *shell, char **argv, int commands, int replies) {
    char *environment[] = {"HOME=/runtime/home", "TMPDIR=/tmp", "LANG=C.UTF-8", "PATH=/runtime/bin", NULL};
    int log = open(LOG_PATH, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    commands = fcntl(commands, F_DUPFD_CLOEXEC, FIRST_FREE_FD);
    replies = fcntl(replies, F_DUPFD_CLOEXEC, FIRST_FREE_FD);
    if (dup2(log, STDOUT_FILENO) >= 0 && dup2(log, STDERR_FILENO) >= 0 && setsid() >= 0 &&
        executables_enforce(&shell->executables) && dup2(commands, COMMANDS_FD) >= 0 &&
        dup2(replies, REPLIES_FD) >= 0 && limit(RLIMIT_NPROC, shell->setup.tasks_max) &&
        limit(RLIMIT_DATA, shell->setup.data_max_bytes))
        execve(argv[0], argv, environment);
    _exit(127);
}

static Result spawn(Browser *browser, const char *path) {
    char **argv = NEW_ARRAY(browser->arena, char *, COUNT(switches) + 1);
    argv[0] = (char *)path;
    memcpy((void *)(argv + 1), (const void *)switches, sizeof switches);
    int commands[2], replies[2];
    if (pipe2(commands, O_CLOEXEC) < 0 || pipe2(replies, O_CLOEXEC) < 0)
        return fail_errno("pipe");
    fcntl(replies[0], F_SETPIPE_SZ, (int)MIB);
    browser->chromium = browser->shell->denials.starting = fork();
    if (browser->chromium == 0)
        become_chromium(browser->shell, argv, commands[0], replies[1]);
    close(commands[0]);
    close(replies[1]);
    browser->to_chromium = commands[1];
    browser->from_chromium = replies[0];
    return browser->chromium < 0 ? fail_errno("fork") : ok();
}

/* Only this context has the proxy, so whatever Chromium fetches for itself has no way out. WebSockets prefer
 * a SOCKS proxy, and so meet a closed port: their messages could not be held. */
static Result configure(Browser *browser) {
    Arena *arena = browser->arena;
    const char *link = browser->shell->link.url + strlen("http://");
    Json *context = NULL;
    TRY(browser_call(browser, NULL, "Target.createBrowserContext",
                     params(arena, "{'proxyServer':%s,'proxyBypassList':'<-loopback>'}",
                            text_format(arena, "http=%s;https=%s;socks=127.0.0.1:1", link, link)),
                     &context));
    browser->context = text_copy(browser->shell->arena, json_find_text(context, "/browserContextId"));
    TRY(browser_call(browser, NULL, "Fetch.enable", NULL, NULL));
    TRY(browser_call(browser, NULL, "Browser.setDownloadBehavior",
                     params(arena,
                            "{'behavior':'allowAndName','browserContextId':%s,'downloadPath':%s,"
                            "'eventsEnabled':true}",
                            browser->context, DOWNLOAD_FOLDER),
                     NULL));
    TRY(browser_call(browser, NULL, "Target.setAutoAttach",
                     params(arena, "{'autoAttach':true,'waitForDebuggerOnStart':true,'flatten':true,"
                                   "'filter':[{'type':'page'}]}"),
                     NULL));
    return tab_open(browser);
}

Result chromium_start(Browser *browser) {
    const char *path = NULL;
    TRY(find_program(browser, &path));
    TRY(spawn(browser, path));
    Result configured = configure(browser);
    if (succeeded(configured))
        return configured;
    Bytes said = BYTES("");
    ignore(file_read(browser->arena, LOG_PATH, MIB, &said));
    said = bytes_trim(bytes_slice(said, said.size > 300 ? said.size - 300 : 0, 300));
    return fail(REASON_BROWSER_UNAVAILABLE, "Chromium did not start; check pidsMax and memoryMaxBytes. %s",
                said.size ? text_printable(browser->arena, said) : configured.message);
}
