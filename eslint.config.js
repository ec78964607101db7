import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["dist", "cli/core", "**/target"] },
  js.configs.recommended,
  // Tests and benchmarks run in Node, and hand functions to the browser.
  { languageOptions: { globals: { ...globals.browser, ...globals.worker } } },
  { ignores: ["public/**"], languageOptions: { globals: globals.node } },
];
