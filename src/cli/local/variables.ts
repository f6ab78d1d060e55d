import { existsSync, readFileSync } from "node:fs";
import { parseEnv } from "node:util";
import { textVariables } from "../../engine/settings.ts";

/** `.env` and the environment, which wins. Nothing is expanded, so a `$` in a key stays one. */
export function loadVariables(file = ".env"): Record<string, string> {
  const written = existsSync(file) ? parseEnv(new TextDecoder().decode(readFileSync(file))) : {};
  return textVariables({ ...written, ...process.env });
}
