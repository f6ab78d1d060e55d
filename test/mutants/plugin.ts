/** Each takes one safeguard out of the source, as it is loaded: the file, the text, and what replaces it. */
export const MUTANTS = {
  fence: ["src/store/d1/statements.ts", /WHERE \$\{isLost\}/, "WHERE false"],
  "block proof": [
    "src/chains/evm/state/timeline.ts",
    /\(\{ time \}\) => time > instant/,
    "({ time }) => time >= instant - 1",
  ],
  "gap check": ["src/sync/grid/status.ts", /\(lacking\[0\]\?\.\[0\] \?\? NEVER\)/, "(lacking.at(-1)?.[0] ?? NEVER)"],
};

export function mutation(name) {
  const [file, text, replacement] = MUTANTS[name] ?? [];
  return (
    file && {
      name: "mutation",
      enforce: "pre",
      transform: (code, id) => (id.endsWith(file) ? code.replace(text, replacement) : null),
    }
  );
}
