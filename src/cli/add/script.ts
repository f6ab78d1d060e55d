import { transformSync } from "esbuild";

const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/.source;
const STRING_OR_KEY = new RegExp(`${STRING}|(?<=[{,])([\\w$]+)(?=:)`, "g");
const STRING_OR_BRACKET = new RegExp(`${STRING}|[[\\]]`, "g");
const LOOKS_LIKE_ABI = /"(inputs|outputs)":|"\s*(function|event) /;

/** Without types, comments, trailing commas and bare keys, so that each literal in the code is JSON. */
function withJsonLiterals(source: string): string {
  // A file that is only a literal, as a browser's console prints one, is no statement by itself.
  const statements = /^\s*[[{]/.test(source) ? `export default ${source}` : source;
  const { code } = transformSync(statements, {
    loader: "ts",
    charset: "utf8",
    minifyWhitespace: true,
    legalComments: "none",
    supported: { "template-literal": false },
    logLevel: "silent",
  });
  return code.replace(STRING_OR_KEY, (token, key) => (key ? `"${key}"` : token));
}

function* outermostArrays(code: string): Generator<{ start: number; text: string }> {
  let depth = 0;
  let start = 0;
  for (const { 0: token, index } of code.matchAll(STRING_OR_BRACKET)) {
    if (token === "[") {
      if (depth === 0) start = index;
      depth++;
    } else if (token === "]") {
      depth--;
      if (depth === 0) yield { start, text: code.slice(start, index + 1) };
    }
  }
}

/** The ABIs that are written out in TypeScript or JavaScript, each with its constant's name. The code is never run. */
export function findAbisInScript(source: string): { name: string; abi: unknown }[] {
  const code = withJsonLiterals(source);
  const arrays = [...outermostArrays(code)].filter(({ text }) => LOOKS_LIKE_ABI.test(text));
  return arrays.map(({ start, text }) => {
    // In `contracts={"Vault":{"abi":[` the key names the ABI, and in `vaultAbi=[` the constant does.
    const before = code.slice(0, start);
    const constant = [...before.matchAll(/([\w$]+)=/g)].at(-1)?.[1] ?? "default";
    const key = /"([\w$]+)":(?:\{[^{}]*"abi":)?$/.exec(before)?.[1];
    const name = key && key !== "abi" ? key : constant;
    try {
      return { name, abi: JSON.parse(text) };
    } catch {
      throw new Error(`${name} is computed from other values, and the file is not run. Write the ABI out.`);
    }
  });
}
