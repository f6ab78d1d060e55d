// The variables that hold the alerts' webhooks. The command line checks them without loading the series.
import { uniq } from "es-toolkit";
import { ConfigError } from "../../core/errors.ts";
import { httpUrl, textVariables, type Variables } from "../../core/settings.ts";
import type { ConfigWithAlerts } from "./config.ts";

export const webhookVariables = ({ alerts = [] }: ConfigWithAlerts): string[] =>
  uniq(alerts.map(({ webhookVar }) => webhookVar));

/** Why messages cannot go to the variable's URL. It never quotes the value. */
export function webhookProblem(name: string, env: Variables): string | null {
  const url = textVariables(env)[name];
  if (!url) return `${name} is not set. An alert names it as its webhookVar, so give it the webhook's URL.`;
  return httpUrl.safeParse(url).success && !/\s/.test(url) ? null : `${name} is not one http or https URL.`;
}

export function checkWebhooks(config: ConfigWithAlerts, env: Variables): void {
  const problems = webhookVariables(config).flatMap((name) => webhookProblem(name, env) ?? []);
  if (problems.length > 0) throw new ConfigError(problems.join("\n"));
}
