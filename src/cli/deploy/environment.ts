// Which named environment, such as staging, a deploy is for.
import { UsageError } from "../errors.ts";
import { readForeignDotEnv } from "../local/variables.ts";

/** Splits wrangler's flags into the values of one flag, given as `--flag value` or `--flag=value`, and the rest. */
function takeFlag(flags: readonly string[], spelling: RegExp): { values: string[]; rest: string[] } {
  const values: string[] = [];
  const rest: string[] = [];
  const queue = [...flags];
  for (let flag = queue.shift(); flag !== undefined; flag = queue.shift()) {
    const [name = "", ...value] = flag.split("=");
    if (!spelling.test(name)) rest.push(flag);
    else values.push(value.length > 0 ? value.join("=") : (queue.shift() ?? ""));
  }
  return { values, rest };
}

/** Wrangler takes CLOUDFLARE_ENV from the process, or else from the last of its env files that sets it. */
function readCloudflareEnv(wranglerFlags: readonly string[]): string | undefined {
  const named = takeFlag(wranglerFlags, /^--env-?file$/i).values;
  const files = named.length > 0 ? named : [".env", ".env.local"];
  const variables = Object.assign({}, ...files.map(readForeignDotEnv), process.env);
  return variables.CLOUDFLARE_ENV || undefined;
}

/**
 * The environment, by any of the ways in which wrangler can be told of one, and wrangler's flags without it.
 * `name` is undefined for the top-level Worker.
 */
export function chooseEnvironment(ownFlag: string | undefined, wranglerFlags: readonly string[]) {
  const { values, rest } = takeFlag(wranglerFlags, /^--?e(nv)?$/);
  // Commander leaves the `=` of `-e=staging` in the value.
  const names = new Set(ownFlag === undefined ? values : [ownFlag.replace(/^=/, ""), ...values]);
  if (names.size > 1) throw new UsageError(`--env is given as ${[...names].join(" and ")}. Name one environment.`);
  const [name = readCloudflareEnv(rest)] = names;
  // npm keeps a flag that comes before its `--`, and hands on only "true".
  if (name === "true") throw new UsageError("npm kept --env to itself. Write: npm run deploy -- --env NAME");
  // An unset shell variable leaves an empty name, which must not pass for production.
  if (name !== undefined && !/^[a-z0-9][\w-]*$/i.test(name)) {
    throw new UsageError(`--env is ${JSON.stringify(name)}: expected a name such as staging.`);
  }
  return { name, wranglerFlags: rest };
}
