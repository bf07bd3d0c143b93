// Real Chromium for the dashboard's tests. Any script error or breach of the content policy is kept.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

const executablePath = process.env.PATH.split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)))
  .find(existsSync);

const lacking = Number.parseInt(process.versions.node) < 20 ? "Node 20" : !executablePath && "chromium";
export const skip = lacking && process.env.CAPGATE_TEST_NO_SKIPS !== "1" && `needs ${lacking}`;
export const complaints = [];

// Chromium takes only the last such list, so this one stands in for Playwright's.
const UNWANTED_FEATURES = [
  // These call out, or come between a page and its requests or input.
  "AimEnabled,HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying",
  "OptimizationHints,PaintHolding,PreconnectToSearch,AvoidCorsURLLoaderRestartOnRedirect",
  "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,ThirdPartyStoragePartitioning",
  // These start renderers for each new context, mostly for a window that nobody sees.
  "InitialWebUI,SpareRendererForSitePerProcess,WebUIOmniboxAimPopup,WebUIOmniboxPopup,WebUIReloadButton",
];

export async function launch() {
  const { chromium } = await import("playwright-core"); // which ends the process under an older Node
  const loopbackOnly = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1";
  const lean = ["--disable-gpu", "--disable-software-rasterizer", `--disable-features=${UNWANTED_FEATURES}`];
  return chromium.launch({
    executablePath,
    args: ["--disable-quic", "--no-proxy-server", loopbackOnly, ...lean],
  });
}

export async function openPage(browser, baseURL, options = {}) {
  const context = await browser.newContext({
    baseURL,
    ignoreHTTPSErrors: true,
    viewport: { width: 1360, height: 860 },
    ...options,
  });
  const page = await context.newPage();
  page.setDefaultTimeout(60_000);
  page.on("pageerror", (error) => complaints.push(error.stack));
  page.on(
    "console",
    (message) => /Content Security|Trusted/.test(message.text()) && complaints.push(message.text()),
  );
  page.on(
    "request",
    (request) =>
      /^(blob:)?https:\/\/(127\.0\.0\.1|localhost):/.test(request.url()) || complaints.push(request.url()),
  );
  return page;
}

/** With CAPGATE_SCREENSHOTS=FOLDER, keeps a picture of the page there. */
export async function snap(page, name) {
  await page.locator(".loading").first().waitFor({ state: "detached" });
  if (process.env.CAPGATE_SCREENSHOTS)
    await page.screenshot({ path: join(process.env.CAPGATE_SCREENSHOTS, `${name}.png`) });
}
