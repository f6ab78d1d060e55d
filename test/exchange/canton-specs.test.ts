import { existsSync, readdirSync, readFileSync } from "node:fs";
import Ajv from "ajv";
import { describe, expect, it } from "vitest";
import { parse } from "yaml";
import { Participant } from "../../src/chains/canton/participant.ts";
import { snapshotPage } from "../../src/chains/canton/snapshot.ts";
import { readCantonVariables } from "../../src/chains/canton/variables.ts";
import { isCreated, updatesSchema } from "../../src/chains/canton/wire.ts";
import { Meter } from "../../src/core/meter.ts";
import { readSettings } from "../../src/core/settings.ts";
import { tablesSchema } from "../../src/presets/exchange/ledger/mapping.ts";
import { simulator } from "../../src/sim/client.ts";
import { variablesFor } from "../../src/sim/exchange/demo.ts";
import { startSimulator } from "../../src/sim/server.ts";

// Digital Asset's specs and the Splice wallet kernel's recorded replies, both under Apache 2.0.
const DATA = new URL("../../../shared/data/canton/", import.meta.url);
const absent = !existsSync(DATA);
if (absent) console.warn("Notice: ../shared/data/canton is absent, so the check against Canton's specs is skipped.");

const read = (name) => readFileSync(new URL(name, DATA), "utf8");

/** Real servers send null for what is unset, which the specs do not allow for. */
const withoutNulls = (text) => JSON.parse(text, (_, value) => value ?? undefined);

/** The specs let unknown properties pass, which would hide a misspelt one. */
function closed(schema) {
  if (typeof schema !== "object" || schema === null) return schema;
  if (Array.isArray(schema)) return schema.map(closed);
  const copy = Object.fromEntries(Object.entries(schema).map(([key, value]) => [key, closed(value)]));
  return schema.type === "object" && schema.properties ? { ...copy, additionalProperties: false } : copy;
}

function validatorOf({ components }) {
  const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema({ components: closed(components) }, "spec");
  const anchored = (schema) => JSON.parse(JSON.stringify(schema).replaceAll('"#/', '"spec#/'));
  return (schema, text) => (ajv.validate(anchored(schema), withoutNulls(text)) ? [] : ajv.errors);
}

/** Has the real client use every call that it has, and gives what went over the wire. */
async function conversation(version) {
  const server = await startSimulator();
  const realFetch = globalThis.fetch;
  const exchanges = [];
  try {
    const node = await simulator(server.url).mount("exchange", {}, { version, elementCap: 30 });
    await node.act("run", { ticks: 600 });
    const { offset } = await node.act("unassign", (await node.act("books")).contracts.at(-1));
    await node.act("prune", { upTo: 1 });
    const variables = readCantonVariables(await variablesFor(node));
    const ids = tablesSchema.parse({}).all.map(({ id }) => id);
    const host = { settings: readSettings({}), log: console, redact: String, meter: new Meter() };
    const participant = new Participant(host, variables, ids);

    globalThis.fetch = async (url, { method, body, ...init }) => {
      const response = await realFetch(url, { method, body, ...init });
      const { pathname, searchParams } = new URL(url.replace(node.url, server.url));
      exchanges.push({
        method,
        pathname,
        searchParams,
        body,
        status: response.status,
        text: await response.clone().text(),
      });
      return response;
    };
    await Promise.all([participant.ledgerEnd(), participant.prunedUpTo(), participant.isCutOff(), participant.id()]);
    await expect(participant.updates(0, offset)).rejects.toThrow("pruned");
    for (let after = 1; after < offset; ) after = (await participant.updates(after, offset)).reached;
    const contracts = [];
    let page = { next: null };
    do {
      page = await snapshotPage(participant, offset, page.next, { bytes: 1e6 });
      contracts.push(...page.contracts);
    } while (page.next);
    return { exchanges, contracts };
  } finally {
    globalThis.fetch = realFetch;
    await server.close();
  }
}

describe.skipIf(absent)("Canton's specs", () => {
  it.each(["3.4", "3.5"])(
    "of %s allow every request that we send, and every reply of the simulator",
    async (version) => {
      const spec = parse(read(`openapi-${version}.yaml`));
      const errorsOf = validatorOf(spec);
      const schemaOf = ({ content }) => content["application/json"].schema;
      const { exchanges, contracts } = await conversation(version);

      for (const { method, pathname, searchParams, body, status, text } of exchanges) {
        const { parameters = [], requestBody, responses } = spec.paths[pathname][method.toLowerCase()];
        expect(parameters.map(({ name }) => name)).toEqual(expect.arrayContaining([...searchParams.keys()]));
        if (body) expect(errorsOf(schemaOf(requestBody), body), pathname).toEqual([]);
        expect(errorsOf(schemaOf(responses[status === 200 ? 200 : "default"]), text), pathname).toEqual([]);
      }
      expect(new Set(exchanges.map(({ pathname }) => pathname)).size).toBe(6);
      expect(new Set(exchanges.map(({ status }) => status))).toEqual(new Set([200, 400, 413]));
      const all = exchanges.map(({ text }) => text).join();
      for (const kind of ["ArchivedEvent", "JsAssignmentEvent", "JsUnassignedEvent", "JsActiveContract"])
        expect(all).toContain(kind);
      expect(contracts.length).toBeGreaterThan(30);

      // The socket carries the same request and entries as the POST.
      const snapshot = exchanges.find(
        ({ pathname, status }) => pathname.endsWith("active-contracts") && status === 200,
      );
      const socketErrorsOf = validatorOf(parse(read(`asyncapi-${version}.yaml`)));
      const named = (name) => ({ $ref: `#/components/schemas/${name}` });
      expect(socketErrorsOf(named("GetActiveContractsRequest"), snapshot.body)).toEqual([]);
      expect(socketErrorsOf({ type: "array", items: named("JsGetActiveContractsResponse") }, snapshot.text)).toEqual(
        [],
      );

      const misspelt = snapshot.body.replace("filtersByParty", "filterByParty");
      expect(errorsOf(named("GetActiveContractsRequest"), misspelt)).not.toEqual([]);
    },
  );

  it("parse the recorded replies", () => {
    const recorded = readdirSync(new URL("recorded/", DATA)).map((name) => [
      name,
      updatesSchema.parse([JSON.parse(read(`recorded/${name}`))].flat()),
    ]);
    expect(recorded).toHaveLength(4);
    for (const [name, updates] of recorded) expect(updates[0].events.length, name).toBeGreaterThan(0);

    const updates = Object.fromEntries(recorded)["utility-payload-ledger-effects.json"];
    expect([updates.length, updates[0].offset, updates.at(-1).offset]).toEqual([7, 60678, 60697]);
    expect(updates[0].effectiveAt).toBe("2025-10-14T11:29:20.015513Z");
    expect(updates.flatMap(({ events }) => events).filter(isCreated)).toHaveLength(14);
  });
});

it("reads a checkpoint as an offset, and refuses an element or an offset that it cannot be sure of", () => {
  const checkpoint = (offset) => [{ update: { OffsetCheckpoint: { value: { offset, synchronizerTimes: [] } } } }];
  expect(updatesSchema.parse(checkpoint(412))).toMatchObject([{ offset: 412, events: [] }]);
  for (const reply of [
    checkpoint(2 ** 53),
    checkpoint("412"),
    [{ update: { Novelty: { value: { offset: 1 } } } }],
    {},
  ]) {
    expect(updatesSchema.safeParse(reply).success).toBe(false);
  }
});
