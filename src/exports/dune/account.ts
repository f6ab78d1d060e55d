import { z } from "zod";
import { httpUrl, parseVariables, type Variables } from "../../core/settings.ts";

const variablesSchema = z.object({
  DUNE_API_KEY: z.string(),
  DUNE_NAMESPACE: z.string().regex(/^[\w-]+$/, "expected the handle of the user or team that owns the key"),
  DUNE_TABLE_PREFIX: z
    .string()
    .regex(/^[a-z][a-z0-9_]*$/, "expected a lower-case letter, then letters, digits and underscores")
    .optional(),
  DUNE_API_URL: httpUrl.default("https://api.dune.com/api/v1"),
});

export interface DuneAccount {
  url: string;
  key: string;
  namespace: string;
  prefix: string;
}

export function readAccount(defaultPrefix: string, env: Variables): DuneAccount {
  const variables = parseVariables(variablesSchema, env);
  return {
    // Dune's own pages give the base without its version.
    url: variables.DUNE_API_URL.replace(/\/+$/, "").replace(/\/api$/, "/api/v1"),
    key: variables.DUNE_API_KEY,
    namespace: variables.DUNE_NAMESPACE,
    prefix: variables.DUNE_TABLE_PREFIX ?? defaultPrefix,
  };
}

export const fullName = ({ namespace, prefix }: DuneAccount, { name }: { name: string }): string =>
  `dune.${namespace}.${prefix}_${name}`;
