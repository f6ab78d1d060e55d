import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pickBy } from "es-toolkit";
import type { Config } from "../../config.ts";
import { readSettings, textVariables, type Variables } from "../../core/settings.ts";
import { checkWebhooks, webhookVariables } from "../../exports/alerts/variables.ts";
import { chooseEnvironment } from "../deploy/environment.ts";
import { refuseUnreachable } from "../deploy/reachable.ts";
import { type WranglerConfig, withEnvironment } from "../deploy/resources.ts";
import { askForPlan, loadEnvironmentVariables } from "../deploy/settings.ts";
import { checkStore } from "../deploy/store.ts";
import { runWrangler } from "../deploy/wrangler.ts";
import { UsageError } from "../errors.ts";
import { loadConfig } from "../local/bundle.ts";
import { describeMisspelling } from "../local/misspelt.ts";
import { DEFAULT_CONFIG, importWrangler, wranglerFile } from "../local/project.ts";
import { endpointVariablesOf, knownSettings, loadVariables, readDotEnv } from "../local/variables.ts";
import { print, printError } from "../output.ts";
import { temporaryFolder } from "../temporary-folder.ts";

export interface DeployFlags {
  env?: string;
  dryRun?: boolean;
  secret?: string[];
}

/** Without this flag, a fetch of another Worker on the same zone, such as an RPC proxy, does not reach that Worker. */
const PUBLIC_FETCH = "global_fetch_strictly_public";

/** Throws unless the Worker can run on the `deployed` variables. `local` also has those that are not uploaded. */
async function checkSettings(config: Config, deployed: Variables, local: Record<string, string>): Promise<void> {
  const { sources } = config;
  readSettings(deployed);
  const configured = sources.filter(({ endpointVariables }) => endpointVariables.some((name) => name in deployed));
  for (const source of configured) source.checkVariables(deployed);
  const endpoints = endpointVariablesOf(sources);
  const webhooks = webhookVariables(config);
  // A deploy without any endpoint relies on the secrets of an earlier one.
  if (configured.length > 0 || webhooks.some((name) => name in deployed)) checkWebhooks(config, deployed);
  refuseUnreachable(deployed, [...endpoints, ...webhooks, config.store?.urlVariable ?? ""]);

  for (const source of sources) {
    const { id, endpointVariables } = source;
    if (!configured.includes(source)) {
      const notUploaded = pickBy(local, (_, name) => !(name in deployed));
      const hint = describeMisspelling(endpointVariables, textVariables(notUploaded)) ?? "";
      printError(
        `note: ${id} has no endpoint here. It is unhealthy unless an earlier deploy gave it one. ${hint}`.trim(),
      );
    }
    const warning = await source.preflight?.(deployed);
    if (warning) printError(`note: ${id}: ${warning}`);
  }
}

/**
 * `wrangler deploy`, with the Worker's settings uploaded as secrets in the same step. Only those that the Worker
 * reads are sent, since a project's `.env` often holds a deployer's private key too.
 */
export async function deploy(passedFlags: string[], flags: DeployFlags): Promise<void> {
  const processEnv = { ...process.env };
  const { name: environment, wranglerFlags } = chooseEnvironment(flags.env, passedFlags);
  const envFile = environment ? `.env.${environment}` : ".env";
  const extras = flags.secret ?? [];
  const variables = environment ? loadEnvironmentVariables(envFile, extras) : loadVariables();
  const unset = extras.find((name) => !variables[name]);
  if (unset)
    throw new UsageError(`--secret names ${unset}, which is set neither in ${envFile} nor in the environment.`);

  const [config, wrangler] = await Promise.all([loadConfig(DEFAULT_CONFIG), importWrangler()]);
  const rawConfig: WranglerConfig = wrangler.experimental_readRawConfig({ config: wranglerFile() }).rawConfig;
  const derived = environment && withEnvironment(rawConfig, environment);
  const section = environment ? rawConfig.env?.[environment] : rawConfig;
  const vars = section?.vars ?? {};

  const endpoints = endpointVariablesOf(config.sources);
  const wanted = new Set([
    ...knownSettings(),
    ...endpoints,
    ...webhookVariables(config),
    config.store?.urlVariable,
    ...extras,
  ]);
  // A name cannot be both a secret and one of the wrangler config's variables.
  const secrets = pickBy(variables, (_, name) => wanted.has(name) && !(name in vars));
  await checkSettings(config, { ...secrets, ...vars }, variables);
  if (config.store)
    checkStore(
      config.store,
      section ?? {},
      { ...secrets, ...vars },
      environment ? { ...loadVariables(), ...rawConfig.vars } : undefined,
    );
  const isDryRun = flags.dryRun || wranglerFlags.includes("--dry-run");
  if (!secrets.CLOUDFLARE_PLAN && !vars.CLOUDFLARE_PLAN) {
    const plan = await askForPlan(envFile, isDryRun);
    if (plan) secrets.CLOUDFLARE_PLAN = plan;
  }

  const names = Object.keys(secrets);
  const leftOut = Object.keys(readDotEnv(envFile)).filter((name) => variables[name] && !(name in secrets));
  if (environment) print(`Environment: ${environment}, with the settings in ${envFile}`);
  print(`Secrets to upload: ${names.join(", ") || "none"}`);
  if (leftOut.length > 0) print(`Left out, as unused or set in ${wranglerFile()}: ${leftOut.join(", ")}`);

  // The environment is always stated, so that wrangler cannot choose another than the secrets are for.
  const args = ["deploy", `--env=${environment ?? ""}`];
  if (flags.dryRun) args.push("--dry-run");
  // By this the Worker marks its database, so that no local one uses it by mistake.
  if (config.store) args.push("--var=DEPLOYED:true");
  const compatibility = section?.compatibility_flags ?? rawConfig.compatibility_flags ?? [];
  if (!compatibility.some((flag) => [PUBLIC_FETCH, "global_fetch_private_origin"].includes(flag))) {
    args.push(...[...compatibility, PUBLIC_FETCH].map((flag) => `--compatibility-flags=${flag}`));
  }
  if (names.length > 0) {
    // As JSON, because wrangler would expand a `$` in any other form.
    const file = join(temporaryFolder(), "secrets.json");
    writeFileSync(file, JSON.stringify(secrets), { mode: 0o600 });
    args.push("--secrets-file", file);
  }
  // Paths in a wrangler config are relative to its file, so the derived one lies beside the user's.
  const configFile = derived ? `.tidemark-${environment}.wrangler.json` : wranglerFile();
  if (derived) writeFileSync(configFile, JSON.stringify(derived));
  try {
    process.exitCode = await runWrangler([...args, "--config", configFile, ...wranglerFlags], processEnv);
  } finally {
    if (derived) rmSync(configFile);
  }
}
