// Signing in.
import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { action, failure, loaded, note } from "../lib/widgets.js";

/** `code` is that of a one-time link, if the person came by one. `notice` says why they are here. */
export function signInPage(code, notice, signedIn) {
  const problem = h("div");
  async function tryToken(token) {
    try {
      await post("/v1/session", {}, { token });
      signedIn();
    } catch (error) {
      fill(problem, failure(error));
    }
  }
  const token = h("input", {
    id: "token",
    type: "password",
    required: true,
    autocomplete: "off",
    placeholder: "cgp_…",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    tryToken(token.value);
  };
  const elsewhere = h("div.stack", { hidden: true });
  async function lookElsewhere() {
    const other = await get("/v1/me").catch(() => undefined);
    fill(
      elsewhere,
      other && [
        h("p", "In another tab, this browser has signed in as ", h("strong", other.person), "."),
        action(`Continue as ${other.person}`, signedIn, "wraps"),
      ],
    );
    elsewhere.hidden = !other;
  }
  // Someone whom an agent's link has brought here may sign in by another link, and come back.
  const onFocus = () => (problem.isConnected ? lookElsewhere() : removeEventListener("focus", onFocus));
  addEventListener("focus", onFocus);
  const ways = loaded(async () => {
    if (code) await tryToken(code);
    const { oidc, problem: message } = await get("/v1/session");
    if (message) fill(problem, failure({ message }));
    if (notice) await lookElsewhere();
    return [
      /^#\/connections\?.*secret=/.test(location.hash) && h("p", "Sign in to connect an account."),
      elsewhere,
      oidc && h("a.button.primary", { href: "/v1/oidc/start" }, "Sign in with your organisation"),
      h(
        "form.stack",
        { onsubmit },
        h("label", { for: "token" }, "Token"),
        token,
        h(oidc ? "button" : "button.primary", "Sign in"),
      ),
      h("p.muted", "In a terminal, ", h("code", "capgate inspector"), " prints a link that signs you in."),
    ];
  });
  const brand = h(
    "div.brand",
    h("img", { src: "/inspector/icon.svg", alt: "" }),
    h("h1", "capgate Inspector"),
  );
  return h(
    "main.sign-in",
    h("section.card", brand, notice && note("warn", { role: "alert" }, notice), problem, ways),
  );
}
