import { toJson } from "../core/json.ts";
import type { ApiContext } from "./context.ts";

/** Lets `c.json` take rows as they are read. `JSON.stringify` throws at a bigint, so other answers cost nothing more. */
export function answerBigintsAsText(c: ApiContext): void {
  const json = c.json as (body: unknown, ...rest: unknown[]) => never;
  const jsonWithBigints = (body: unknown, ...rest: unknown[]) => {
    try {
      return json(body, ...rest);
    } catch {
      return json(JSON.parse(toJson(body)), ...rest);
    }
  };
  Object.defineProperty(c, "json", { value: jsonWithBigints });
}
