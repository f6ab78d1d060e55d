// @module-tag slow
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import lending from "../../examples/lending.config.ts";
import { networks } from "./support/chain.ts";
import { project, tidemark } from "./support/process.ts";

test("drop --contract asks first, and deletes only a contract that has left the config", async () => {
  const {
    passphrase,
    startLedger,
    contracts: [controller, pool, nft],
  } = lending.sources[0];
  const spec = { seed: 1, passphrase, startLedger, history: 5, traffic: { perLedger: 2, accounts: 3 } };
  const node = await networks.mount("stellar", { ...spec, contracts: { controller, pool, nft } });
  const options = { cwd: await project(), env: { STELLAR_RPC_URLS: node.url } };
  const follow = (contracts) =>
    writeFileSync(
      join(options.cwd, "tidemark.config.ts"),
      `import { defineConfig } from "tidemark";
      import { soroban } from "tidemark/soroban";
      export default defineConfig({ sources: [soroban(${JSON.stringify({ network: { passphrase }, startLedger, contracts })})] });`,
    );
  follow([pool, nft]);
  expect((await tidemark("run", options)).code).toBe(0);
  follow([pool]);

  const drop = (rest) => tidemark(`drop stellar --contract ${rest}`, options);
  const refused = (text) => ({ code: 2, stderr: expect.stringContaining(text) });
  expect(await drop(nft)).toMatchObject(refused("--yes"));
  expect(await drop(`${pool} --yes`)).toMatchObject(refused("still follows"));
  expect(await drop(`${nft.toLowerCase()} --yes`)).toMatchObject({ code: 0, stdout: "stellar: dropped 1 contract\n" });
  expect(await drop(`${nft} --yes`)).toMatchObject(refused("Nothing is stored"));
});
