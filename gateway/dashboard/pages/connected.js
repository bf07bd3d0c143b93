// Where a vendor's answer lands. Only a call from this page carries the session's cookie, so it finishes the consent.
import { request } from "../lib/api.js";
import { h, withQuery } from "../lib/dom.js";
import { button, facts, loaded, note } from "../lib/widgets.js";

const NOT_SIGNED_IN = "This browser is not signed in, so nothing was connected. Sign in, and connect again.";

/** `answer` is the query that the vendor sent. `leave` opens an address of the dashboard. */
export function connectedPage(answer, leave) {
  const org = answer.state?.split(".")[0];
  const onward = (query) =>
    button("Go to Connections", () => leave(withQuery("#/connections", query)), "primary");
  const outcome = loaded(async () => {
    try {
      const reply = await request("POST", "/v1/oauth/answers", { query: { org }, body: answer });
      const { name, person, issuer, scope, origins } = await reply.json();
      return [
        h("h1", `Connected ${name}`),
        facts({
          For: person ?? `All of ${org}`,
          At: issuer,
          Scopes: scope,
          "Sent only to": origins.join(", "),
        }),
        h("p.muted", "You can close this page, and ask the agent to try again."),
        onward({ org }),
      ];
    } catch (error) {
      return [
        h("h1", "Not connected"),
        note("bad", { role: "alert" }, error.status === 401 ? NOT_SIGNED_IN : error.message),
        onward({}),
      ];
    }
  });
  const brand = h("div.brand", h("img", { src: "/inspector/icon.svg", alt: "" }), h("strong", "capgate"));
  return h("main.sign-in", h("section.card", brand, outcome));
}
