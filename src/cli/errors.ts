/** The command cannot begin as it was given: a flag, a file or a setting is wrong. Exit code 2. */
export class UsageError extends Error {
  override name = "UsageError";
}

/** Errors are told by name, since a config throws them from its own bundled copy of the library. */
export const exitCodeFor = (error: Error): number => (["UsageError", "ConfigError"].includes(error.name) ? 2 : 1);
