// What a new user does, on the Node that runs npm on this machine, in folders outside the checkout.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { SUPPLY, supplyNode } from "../cli/support/chain.ts";
import { launch, ROOT, scratch, URL_PRINTED, until } from "../cli/support/process.ts";

// npm put the checkout's own Node on the PATH, and its own settings in the environment.
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => /proxy|^npm_config_registry|CERT/i.test(name))),
  PATH: process.env.PATH.split(delimiter)
    .filter((folder) => !folder.includes("node_modules"))
    .join(delimiter),
};

const attempt = (cwd, line) => launch("sh", ["-c", line], { cwd, env }).ended;

async function sh(cwd, line) {
  const { code, stdout, stderr } = await attempt(cwd, line);
  expect(code, `${line}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

const INSTALL = "npm install --prefer-offline --no-audit --no-fund";

/** With a table that each fills. */
const TEMPLATES = [
  ["erc20", "account"],
  ["factory", "pool"],
];

/** Makes a project of the template, in a folder below one that has the package. */
async function initBelow(parent, template) {
  await sh(parent, `mkdir ${template} && cd ${template} && ../node_modules/.bin/tidemark init --template ${template}`);
  return join(parent, template);
}

async function expectIndexed(cwd, table) {
  const npm = launch("npm", ["start", "--", "--port", "0"], { cwd, env });
  const [url] = await npm.printed(URL_PRINTED);
  await until(async () => (await fetch(`${url}/health`)).ok);
  const { items } = await (await fetch(`${url}/v1/tables/${table}?limit=10`)).json();
  expect(items).toHaveLength(10);
  await npm.killGroup("SIGINT");
}

const [repository, fromGit] = [scratch(), scratch()];
let gitInstall: ReturnType<typeof attempt>;

beforeAll(async () => {
  // The working tree as a clone would have it, so that nothing built or ignored here can make up for a fault.
  const listed = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], { cwd: ROOT });
  const files = listed
    .toString()
    .split("\0")
    .filter((file) => file && existsSync(join(ROOT, file)));
  for (const file of files) cpSync(join(ROOT, file), join(repository, file));
  await sh(
    repository,
    "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm test",
  );
  // It is the longest wait, so it goes on beside the tarball's tests.
  gitInstall = attempt(fromGit, `npm init -y && ${INSTALL} git+file://${repository} && npx tidemark init`);
});

describe("the tarball", () => {
  const cwd = scratch();

  beforeAll(async () => {
    symlinkSync(join(ROOT, "node_modules"), join(repository, "node_modules"));
    const tarball = (await sh(repository, "npm pack --silent")).trim();
    await sh(cwd, `npm init -y && ${INSTALL} ${join(repository, tarball)} && npx tidemark init`);
  });

  test("runs at once on a simulated chain, with its dashboard", async () => {
    const npm = launch("npm", ["start", "--", "--port", "0"], { cwd, env });
    const [url] = await npm.printed(URL_PRINTED);
    await until(async () => (await fetch(`${url}/health`)).ok);
    const { points } = await (await fetch(`${url}/v1/series/usdc.supply`)).json();
    expect(points.length).toBeGreaterThan(1_000);
    expect((await fetch(`${url}/assets/main.js`)).ok).toBe(true);
    await sh(
      cwd,
      "npx tidemark export static --site --out site && test -f site/assets/main.js -a -f site/data/catalogue.json",
    );
    await npm.killGroup("SIGINT");
  });

  test("describes its API so that a generated client type-checks", async () => {
    const npm = launch("npm", ["start", "--", "--port", "0"], { cwd, env });
    const [url] = await npm.printed(URL_PRINTED);
    const folder = scratch();
    writeFileSync(join(folder, "openapi.json"), await (await fetch(`${url}/openapi.json`)).text());
    await npm.killGroup("SIGINT");
    writeFileSync(
      join(folder, "use.ts"),
      `import createClient from "openapi-fetch";
      import type { paths } from "./api.d.ts";
      const api = createClient<paths>();
      const one = await api.GET("/v1/series/{id}", { params: { path: { id: "a" }, query: { limit: 5 } } });
      export const value: string | null | undefined = one.data?.points[0]?.value;
      export const code: string | undefined = one.error?.error.code;
      const several = await api.GET("/v1/query", { params: { query: { series: "a,b", interval: "1d" } } });
      export const stale: boolean | undefined = several.data?.freshness.stale;
      export const ts: string | undefined = several.data?.rows[0]?.ts;`,
    );
    await sh(folder, `npm init -y && ${INSTALL} openapi-typescript@7.13.0 openapi-fetch@0.17.0 typescript@5`);
    await sh(folder, "npx openapi-typescript openapi.json -o api.d.ts");
    expect(await sh(folder, "npx tsc use.ts --noEmit --strict --module preserve --target es2022")).toBe("");
  });

  test("passes wrangler's dry run, and deploy adds only the Worker's own secrets", async () => {
    expect(await sh(cwd, "npx wrangler deploy --dry-run")).toContain("env.DB");
    const url = "https://rpc.example";
    writeFileSync(join(cwd, ".env"), `BASE_RPC_URLS=${url}\nADMIN_TOKEN='s3cret$#'\nPRIVATE_KEY=s3cret\n`);
    const output = await sh(cwd, "npm run deploy -- --dry-run");
    expect(output).toMatch(/Secrets to upload: ADMIN_TOKEN, BASE_RPC_URLS\nLeft out.*: PRIVATE_KEY/);
    expect(output).toContain("env.ADMIN_TOKEN");
    expect(output).not.toMatch(/s3cret|env.PRIVATE_KEY/);
  });

  test("installs each large package once", async () => {
    for (const name of ["esbuild", "miniflare", "viem", "workerd", "zod"]) {
      const copies = (await sh(cwd, `npm ls ${name} --parseable`)).trim().split("\n");
      expect(copies, name).toHaveLength(1);
    }
  });

  test("leaves the Stellar SDK out, and says how to get it to a config that needs it", async () => {
    expect(existsSync(join(cwd, "node_modules/@stellar"))).toBe(false);
    writeFileSync(join(cwd, "stellar.ts"), 'export { lending as default } from "tidemark/lending";');
    const { code, stderr } = await attempt(cwd, "npx tidemark run --simulated --config stellar.ts");
    expect(code).toBe(2);
    await sh(cwd, stderr.match(/npm install "@stellar\/stellar-sdk@.+"/)[0].replace("npm install", INSTALL));
  });

  test("has types for every entry, which catch a wrong argument", async () => {
    const imports = ["lending", "exchange", "soroban", "kit", "client"].map(
      (name) => `export * as ${name} from "tidemark/${name}";`,
    );
    writeFileSync(join(cwd, "tidemark.more.ts"), imports.join("\n"));
    await sh(cwd, `${INSTALL} && npm run check`);
    const config = readFileSync(join(cwd, "tidemark.config.ts"), "utf8");
    writeFileSync(
      join(cwd, "tidemark.wrong.ts"),
      config.replace(
        'totalSupply() view returns (uint256)",',
        'balanceOf(address) view returns (uint256)", args: [1],',
      ),
    );
    const errors = (await attempt(cwd, "npm run check")).stdout.match(/^.*error TS.*/gm);
    expect(errors).toEqual([expect.stringMatching(/^tidemark.wrong.ts.*'number' is not assignable/)]);
  });

  test.each(TEMPLATES)("has a template, %s, that type-checks, passes its test and indexes", async (template, table) => {
    const folder = await initBelow(cwd, template);
    await sh(folder, `${INSTALL} && npm run check`);
    expect(await sh(folder, "npm test")).toContain("pass 1");
    await expectIndexed(folder, table);
  });

  test("loads in plain Node", async () => {
    const script =
      'for (const path of ["", "/lending", "/exchange", "/soroban", "/kit", "/client"]) await import("tidemark" + path)';
    await sh(cwd, `node --input-type=module -e '${script}'`);
  });

  test.each(["lending", "exchange"])("runs the %s example on its simulated networks", async (name) => {
    const example = readFileSync(join(ROOT, `examples/${name}.config.ts`), "utf8")
      .replace('"../src/index.ts"', '"tidemark"')
      .replace(/"\.\.\/src\/\w+\/(\w+)\/index\.ts"/g, '"tidemark/$1"');
    writeFileSync(join(cwd, `${name}.ts`), example);
    expect(JSON.parse(await sh(cwd, `npx tidemark run --simulated --config ${name}.ts --json`)).ok).toBe(true);
  });

  test("keeps the first config's simulated data through those", async () => {
    const [{ coverage }] = JSON.parse(await sh(cwd, "npx tidemark status --simulated --json")).sources;
    expect(coverage.stored).not.toEqual([]);
  });

  test("indexes a contract that add wrote into the config, started without npm", async () => {
    const node = await supplyNode();
    const tidemark = "node_modules/.bin/tidemark";
    cpSync(join(cwd, "tidemark.config.ts"), join(cwd, "mine.ts"));
    await sh(cwd, `${tidemark} add ${SUPPLY.address} --erc20 --config mine.ts --rpc-url ${node.url}`);
    writeFileSync(join(cwd, ".env"), `CHAIN_1_RPC_URLS=${node.url}`);
    expect(await sh(cwd, `${tidemark} run --config mine.ts --to 2026-06-02`)).toMatch(/^chain-1: 25\/25 points/);
  });
});

test("a git URL installs, and indexes", async () => {
  const { code, stderr } = await gitInstall;
  expect(code, stderr).toBe(0);
  expect(await sh(fromGit, "npx tidemark run --simulated --max-points 10")).toMatch(/^base: 10\/10 points/);
  expect(existsSync(join(fromGit, "node_modules/tidemark/static/assets/main.js"))).toBe(true);
});

test.each(TEMPLATES)("from a git URL, the template %s indexes", async (template, table) => {
  await gitInstall;
  await expectIndexed(await initBelow(fromGit, template), table);
});
