// For the dashboard and these tests; scripts/lint runs it from the top of the checkout.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["gateway/dashboard/**/*.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["sandbox/browser/page/*.js"],
    languageOptions: { globals: globals.browser, sourceType: "script" },
  },
  { files: ["**/*.mjs"], languageOptions: { globals: { ...globals.node, document: "readonly" } } },
];
