import { expect, test } from "vitest";
import { ConfigText } from "../../src/cli/add/config-text.ts";

function added(text) {
  const config = new ConfigText(text);
  config.addSeries("main", ["{", '  id: "new",', "},"]);
  config.addToList("sources", ["evmEvents(),"]);
  config.addToList("derived", ["price(),"]);
  config.addImports(["evmEvents", "evm", "price"]);
  return config.toString();
}

/** A line that begins with + is only in the result, and one that begins with - only in the original. */
const EDIT = `// A ] or a "sources: [" in a comment, café
-import { defineConfig, evm } from "tidemark";
+import { defineConfig, evm, evmEvents, price } from "tidemark";

export default defineConfig({
  sources: [
    evm({
      id: "main",
      series: [
-        { id: "a]" } // The last, without a comma
+        { id: "a]" }, // The last, without a comma
        // { id: "b" },
+        {
+          id: "new",
+        },
      ],
    }),
+    evmEvents(),
  ],
+  derived: [
+    price(),
+  ],
});
`;

const side = (edit, own, other) =>
  edit.replace(new RegExp(`^[${other}].*\n`, "gm"), "").replace(new RegExp(`^[${own}]`, "gm"), "");

test.each([
  ["as it is", (text) => text],
  ["with CRLF and a byte-order mark", (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`],
  ["with tabs", (text) => text.replace(/^ +/gm, (spaces) => "\t".repeat(spaces.length / 2))],
  ["with four spaces", (text) => text.replace(/^ +/gm, "$&$&")],
  ["with single quotes", (text) => text.replaceAll('"', "'")],
  ["without semicolons or a last line end", (text) => text.replaceAll(";", "").trimEnd()],
])("a config %s is added to in its own style", (_, restyle) => {
  expect(added(restyle(side(EDIT, "-", "+")))).toBe(restyle(side(EDIT, "+", "-")));
});

test("lists are found through constants and type assertions, and imports may be on several lines", () => {
  const edit = `import {
  defineConfig,
  evm,
+  evmEvents,
+  price,
  type SeriesConfig,
} from "tidemark";
const ID = "main";
-export const series = [] as SeriesConfig[];
+export const series = [
+  {
+    id: "new",
+  },
+] as SeriesConfig[];
const main = evm({ "id": ID, series });
-const config = defineConfig({ sources: [...others, (main)], derived: [first,] } satisfies object);
+const config = defineConfig({ sources: [...others, (main),
+  evmEvents(),
+], derived: [first,
+  price(),
+] } satisfies object);
export default config;
`;
  expect(added(side(edit, "-", "+"))).toBe(side(edit, "+", "-"));
});

test("a config that imports the whole module gets an import of its own", () => {
  const text = `import * as t from "tidemark";\nexport default t.defineConfig({ sources: [t.evm({ id: "main", series: [] })] });`;
  expect(added(text)).toMatch(/^import \{ evm, evmEvents, price \} from "tidemark";\nimport \* as t/);
});

test.each([
  ['export { default } from "./other.ts";', "does not end with export default"],
  ["export default defineConfig({ ...loop() });", "its sources are not a list"],
  ["export default defineConfig({ sources: [...loop().sources] });", 'the source "main" is not written out'],
  ['export default defineConfig({ sources: [evm({ id: "main", series: all.map(f) })] });', "its series are not a list"],
])("%s is refused", (text, why) => {
  expect(() => added(text)).toThrow(why);
});
