/** The command cannot begin as it was given: a flag, a file or a setting is wrong. Exit code 2. */
export class UsageError extends Error {
  override name = "UsageError";
}

/** A config's errors come from its own bundled copy of the library, so they are known by name. */
export const exitCodeOf = (error: Error): number => (["UsageError", "ConfigError"].includes(error.name) ? 2 : 1);
