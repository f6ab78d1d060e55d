/** Each takes one safeguard out of the source, as it is loaded: the file, the text, what replaces it, and
 * the world that is to miss it. */
export const MUTANTS = {
  fence: ["src/store/d1/statements.ts", /WHERE \$\{isLost\}/, "WHERE false", "EVM"],
  "block proof": [
    "src/chains/evm/state/timeline.ts",
    /\(\{ time \}\) => time > instant/,
    "({ time }) => time >= instant - 1",
    "EVM",
  ],
  "gap check": [
    "src/sync/grid/status.ts",
    /\(lacking\[0\]\?\.\[0\] \?\? NEVER\)/,
    "(lacking.at(-1)?.[0] ?? NEVER)",
    "EVM",
  ],
  "undo log": ["src/sync/stream/rollback.ts", /, \.\.\.restored\.writes\(\)/, "", "events"],
  "check for a cut list": ["src/chains/evm/events/log-fetcher.ts", /if \(!isSuspect\)/, "if (true)", "events"],
  "read-back before pruning": ["src/sync/stream/prune.ts", /if \(!\(await holdsExactly.*\{/, "if (false) {", "events"],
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
