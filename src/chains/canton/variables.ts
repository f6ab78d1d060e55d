import { z } from "zod";
import { ConfigError } from "../../core/errors.ts";
import { httpUrl, parseVariables, type Variables } from "../../core/settings.ts";

const optional = z.string().optional();

const schema = z.object({
  CANTON_URL: httpUrl,
  CANTON_PARTY: z.string().regex(/^[\w:\- ]{1,255}$/, "expected one party id, such as operator::1220ab"),
  CANTON_TOKEN: optional,
  CANTON_OAUTH_TOKEN_URL: httpUrl.optional(),
  CANTON_OAUTH_CLIENT_ID: optional,
  CANTON_OAUTH_CLIENT_SECRET: optional,
  CANTON_OAUTH_AUDIENCE: optional,
  CANTON_OAUTH_SCOPE: optional,
});

const OAUTH_NEEDS = ["CANTON_OAUTH_TOKEN_URL", "CANTON_OAUTH_CLIENT_ID", "CANTON_OAUTH_CLIENT_SECRET"] as const;

export type CantonVariables = z.output<typeof schema>;

export function readCantonVariables(env: Variables): CantonVariables {
  const variables = parseVariables(schema, env);
  const unset = OAUTH_NEEDS.filter((name) => !variables[name]);
  if (unset.length === OAUTH_NEEDS.length) return variables;
  if (unset.length > 0) throw new ConfigError(`OAuth also needs ${unset.join(" and ")}.`);
  if (variables.CANTON_TOKEN) throw new ConfigError("Both CANTON_TOKEN and OAuth are set. Remove one.");
  return variables;
}
