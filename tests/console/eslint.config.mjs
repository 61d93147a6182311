import { createRequire } from "node:module";

const js = createRequire(new URL("../../.tools/console/", import.meta.url))("@eslint/js");
const globals = (names) => ({ globals: Object.fromEntries(names.split(" ").map((name) => [name, "readonly"])) });

export default [
  js.configs.recommended,
  { files: ["**/*.mjs"], languageOptions: globals("Buffer URL fetch process") },
  {
    files: ["**/*.js"],
    languageOptions: globals("DOMParser EventSource Node clearTimeout document fetch localStorage location performance setTimeout"),
  },
];
