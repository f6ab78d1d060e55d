/** Each takes one safeguard out of the source as it is loaded. `seed` is one of that `world` which has caught it. */
export const MUTANTS = {
  fence: {
    file: "src/store/d1/statements.ts",
    text: /WHERE \$\{isLost\}/,
    replacement: "WHERE false",
    world: "EVM",
    seed: 5,
  },
  "block proof": {
    file: "src/chains/evm/state/timeline.ts",
    text: /\(\{ time \}\) => time > instant/,
    replacement: "({ time }) => time >= instant - 1",
    world: "EVM",
    seed: 5,
  },
  "gap check": {
    file: "src/sync/grid/status.ts",
    text: /\(lacking\[0\]\?\.\[0\] \?\? NEVER\)/,
    replacement: "(lacking.at(-1)?.[0] ?? NEVER)",
    world: "EVM",
    seed: 5,
  },
  "undo log": {
    file: "src/sync/stream/rollback.ts",
    text: /, \.\.\.restored\.writes\(\)/,
    replacement: "",
    world: "events",
    seed: 4,
  },
  "check for a cut list": {
    file: "src/chains/evm/events/log-fetcher.ts",
    text: /if \(!isSuspect\)/,
    replacement: "if (true)",
    world: "events",
    seed: 9,
  },
  "read-back before pruning": {
    file: "src/sync/stream/prune.ts",
    text: /if \(!\(await holdsExactly.*\{/,
    replacement: "if (false) {",
    world: "events",
    seed: 19,
  },
};

export function mutation(name) {
  const { file, text, replacement } = MUTANTS[name] ?? {};
  return (
    file && {
      name: "mutation",
      enforce: "pre",
      transform: (code, id) => (id.endsWith(file) ? code.replace(text, replacement) : null),
    }
  );
}
