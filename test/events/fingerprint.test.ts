import { build } from "esbuild";
import { describe, expect, test } from "vitest";
import { fingerprint } from "../../src/runtime/code/fingerprint.ts";

const LIBRARY = `
  export function table(name) { return { name, release: 1 }; }
  export function source(config) { return { ...config, release: 1 }; }
  export function other(config) { return config; }`;

/** Bundles a project of `main` and other files, runs it, and gives the fingerprint of its first source's handlers. */
async function print(project, options = {}) {
  const files = { library: LIBRARY, ...project };
  files.main = `import { table, source, other } from "library"; export { table, source }; ${files.main}`;
  const inMemory = {
    name: "files",
    setup(bundler) {
      bundler.onResolve({ filter: /./ }, ({ path }) => ({ path, namespace: "file-list" }));
      bundler.onLoad({ filter: /./ }, ({ path }) => ({ contents: files[path], loader: "ts" }));
    },
  };
  const settings = { entryPoints: ["main"], bundle: true, format: "esm", write: false, plugins: [inMemory] };
  const [{ text }] = (await build({ ...settings, ...options })).outputFiles;
  const module = await import(`data:text/javascript;base64,${Buffer.from(text).toString("base64")}`);
  const handlers = Object.entries(module.default[0].on).map(([name, handler]) => [name, String(handler)]);
  const library = new Map(["table", "source"].map((name) => [String(module[name]), name]));
  const result = fingerprint(new Map([["worker.js", text]]), Object.fromEntries(handlers), { property: "on", library });
  expect(result).toBeTypeOf("string");
  return result;
}

const using = (setup, expression, rest = "") => ({
  main: `${setup}; export default [source({ on: { A: (event) => ${expression} } }), ${rest}];`,
});

const BUILDS = { plain: {}, "as wrangler": { keepNames: true }, minified: { minify: true, keepNames: true } };

/** Each is a project in which `n` decides what a handler does. */
const CHANGES = {
  "the handler": (n) => using("", `event * ${n}`),
  "a method": (n) => ({ main: `export default [source({ on: { async "A:B"(event) { return event * ${n}; } } })]` }),
  "a constant": (n) => using(`const FEE = ${n}n`, "FEE"),
  "a template": (n) => using("", `\`\${event}-${n}\``),
  "a pattern": (n) => using(`const P = /${n}/`, "P.test(event)"),
  "a property's name": (n) => using("", `({ a${n}: event })`),
  "a helper's helper": (n) => using(`function a(x) { return b(x); } const b = (x) => x * ${n}`, "a(event)"),
  "an imported helper": (n) => ({ ...using(`import { f } from "h"`, "f()"), h: `export const f = () => ${n}` }),
  "a namespace": (n) => ({ ...using(`import * as h from "h"`, "h[event]"), h: `export const f = ${n}` }),
  "a module imported late": (n) => ({ ...using("", `import("h")`), h: `export const f = [${n}]` }),
  "a module that is also imported late": (n) => ({
    ...using(`import { f } from "h"`, "f", `() => import("h")`),
    h: `export const f = [${n}]`,
  }),
  "a CommonJS module": (n) => ({ ...using(`import h from "h"`, "h.f"), h: `module.exports = { f: ${n} }` }),
  "a default argument": (n) => using(`const D = [${n}]; function f(x = D) { var D2; return x; }`, "f()"),
  "a name that is shadowed elsewhere": (n) => using(`const x = [${n}]`, "{ { let x = event; event(x); } return x; }"),
  "which of two variables is used": (n) => using("const v1 = [1], v2 = [2]", `[v1, v2, v${n}]`),
  "a class": (n) => using(`class A { f() { return ${n}; } } class B extends A {}`, "new B().f()"),
  "an enum": (n) => using(`enum E { A = ${n} }`, "E[event]"),
  "a destructured constant": (n) => using(`const { a: [b] } = { a: [${n}] }`, "b"),
  "an assignment": (n) => using(`let fee = 0; if (Date.now()) fee = ${n}`, "fee"),
  "a filled map": (n) => using(`const M = new Map(); M.set(1, ${n})`, "M.get(event)"),
  "a loop": (n) => using(`const M = {}; for (const k of [${n}]) M[k] = 1`, "M[event]"),
  "a callback": (n) => using(`const M = new Map(); [${n}].forEach((k) => M.set(k, 1))`, "M.get(event)"),
  "a setter's call": (n) => using(`let fee; function set(x) { fee = x; } function go() { set(${n}); } go()`, "fee"),
  "a setter's kept result": (n) => using(`const L = []; const add = (x) => L.push(x); export const i = add(${n})`, "L"),
  "a setter that the handler calls too": (n) =>
    using(`const L = []; function add(x) { L.push(x); } function go() { add(${n}); } go()`, "[add(0), L]"),
  "a function that fills its argument": (n) =>
    using(`const M = {}; function fill(m) { m.a = ${n}; return 1; } export const done = fill(M)`, "M.a"),
  "an alias": (n) => using(`const M = { a: {} }; const a = M.a; a.b = ${n}`, "M"),
  "an alias in a function": (n) => using(`const M = [{}]; function go() { for (const m of M) m.b = ${n}; } go()`, "M"),
  "a global": (n) => using(`globalThis.FEE_OF_TEST = ${n}`, "FEE_OF_TEST"),
  "a table": (n) => using(`const t = table("t${n}")`, "t"),
  "a handler maker's argument": (n) => ({
    main: `const make = (x) => () => x; export default [source({ on: { A: make(${n}) } })]`,
  }),
  "which made handler is used": (n) => ({
    main: `const make = (x) => () => x; export const h1 = make(1), h2 = make(2);
      export default [source({ on: { A: h${n} } })]`,
  }),
  "a wrapped handler": (n) => ({
    main: `const wrap = (f) => (e) => f(e); const inner = () => ${n}; const on = { A: wrap(inner) };
      export default [source({ on })]`,
  }),
  "a source maker's argument": (n) => ({
    main: `function make(x) { const y = x * 2; return source({ on: { A: () => y } }); } export default [make(${n})]`,
  }),
  "a list of chains": (n) => ({
    main: `const L = [${n}]; export default L.map((x) => source({ on: { A: () => x } }))`,
  }),
  "an object's field": (n) => ({
    main: `class H { constructor(x) { this.x = x; } f = () => this.x; }
      export default [source({ on: { A: new H(${n}).f } })]`,
  }),
};

const SETUP = `const t = table("t"); const ABI = [{ a: 1 }]; const cache = new Map();
  function half(x) { cache.set(x, 1); return x / ABI.length; }`;
const BODY = "[t, half(event)]";
const BASE = using(SETUP, BODY);

const NO_CHANGES = {
  "comments and layout": using(`/* note */ ${SETUP.replaceAll(" ", "\n ").replace("return\n", "return")}`, BODY),
  "renamed variables": { main: BASE.main.replace(/\b(half|x|event|cache)\b/g, "$1Renamed") },
  "another source": using(SETUP, BODY, "other({ abi: ABI, n: half(2) }), source({ on: { B: () => half(3) } })"),
  "a route": using(`${SETUP}; const app = new Map(); app.set("/", () => [t, half(1), ABI.map(String)])`, BODY),
  "an option of the source": { main: BASE.main.replace("source({ on", "source({ maxLag: 5, on") },
  "a release of the library that takes the same names": {
    ...BASE,
    library: `const half = [2], cache = [3], t = [4]; ${LIBRARY.replaceAll("release: 1", "half, cache, t")}`,
  },
};

describe.each(Object.entries(BUILDS))("in a bundle built %s", { tags: "slow" }, (_, options) => {
  test.each(Object.entries(CHANGES))("a change to %s is noticed", async (_, project) => {
    const [first, again, second] = await Promise.all([1, 1, 2].map((n) => print(project(n), options)));
    expect(again).toBe(first);
    expect(second).not.toBe(first);
  });

  test.each(Object.entries(NO_CHANGES))("%s: no change", async (_, project) => {
    expect(await print(project, options)).toBe(await print(BASE, options));
  });

  test.each(["a handler maker's argument", "a source maker's argument", "a list of chains"])(
    "with %s, another source is no change",
    async (name) => {
      const { main } = CHANGES[name](1);
      const among = (rest) => ({ main: `${main.replace("export default", "export default [...")}, ${rest}]` });
      expect(await print(among("other(1)"), options)).toBe(await print(among("other(2), other(3)"), options));
    },
  );

  test("it makes no difference that a helper's module comes to be imported late too", async () => {
    const h = "export const F = [1]; export class C {}; export function f() { return [F, C]; }";
    const project = (rest) => ({ ...using(`import { f } from "h"`, "f()", rest), h });
    expect(await print(project(`() => import("h")`), options)).toBe(await print(project(""), options));
  });
});

test("wrangler's build and a plain one agree", async () => {
  const project = using(`${SETUP}; class A { f() { function g() {} const h = () => g; return h; } }`, `[A, ${BODY}]`);
  expect(await print(project, { keepNames: true })).toBe(await print(project));
});

test.each([
  ["reaches another file", `import { f } from "./f.js"; export default { on: { A: () => f() } };`],
  ["is in no file", "export default {};"],
])("a handler that %s has no fingerprint", (_, main) => {
  const files = new Map(Object.entries({ "main.js": main, "f.js": "export const f = 1" }));
  expect(fingerprint(files, { A: "() => f()" }, { property: "on", library: new Map() })).toBeNull();
});
