import { z } from "zod";

// The JSON Ledger API v2 as 3.4 and 3.5 both speak it: what we send, and what we make of the replies.

export interface Scope {
  party: string;
  /** Each as `#package-name:Module:Entity`. */
  templates: readonly string[];
}

function eventFormat({ party, templates }: Scope) {
  const cumulative = templates.map((templateId) => ({
    identifierFilter: { TemplateFilter: { value: { templateId, includeCreatedEventBlob: false } } },
  }));
  return { verbose: true, filtersByParty: { [party]: { cumulative } } };
}

export function updatesRequest(scope: Scope, beginExclusive: number, endInclusive: number) {
  const includeTransactions = { transactionShape: "TRANSACTION_SHAPE_ACS_DELTA", eventFormat: eventFormat(scope) };
  const updateFormat = { includeTransactions, includeReassignments: eventFormat(scope) };
  // Early 3.4 requires `verbose`, and every version refuses `true` beside a format.
  return { beginExclusive, endInclusive, verbose: false, updateFormat };
}

export function activeContractsRequest(scope: Scope, activeAtOffset: number, streamContinuationToken?: string) {
  return { activeAtOffset, verbose: false, eventFormat: eventFormat(scope), streamContinuationToken };
}

const offset = z.int().nonnegative();

const TIME = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,6})0{0,3})?Z$/;

/** The ledger drops trailing zeros, after which the text no longer sorts. */
export const ledgerTime = z
  .string()
  .regex(TIME, "expected a time")
  .refine((text) => !Number.isNaN(Date.parse(text)), "expected a time")
  .overwrite((text) => text.replace(TIME, (_, seconds, fraction = "") => `${seconds}.${fraction.padEnd(6, "0")}Z`));

// An event is routed by the last two, and one that fits no table is passed over, so they must at least be well formed.
const contract = {
  contractId: z.string().min(1),
  templateId: z.string().regex(/^[^:]+:[^:]+:[^:]+$/, "expected package:Module:Entity"),
  packageName: z.string().min(1),
};

const created = z.object({
  ...contract,
  offset,
  createdAt: ledgerTime,
  createArgument: z.custom<Record<string, unknown>>(z.util.isObject, "expected a record"),
});

export type Created = z.output<typeof created>;

export type ContractEvent = Created | Pick<Created, keyof typeof contract>;

export const isCreated = (event: ContractEvent): event is Created => "createArgument" in event;

/** One of the API's sum types: an object with exactly one of these keys. */
function oneOf<Shape extends Record<string, z.ZodType>>(shape: Shape) {
  const hint = `expected one of ${Object.keys(shape).join(", ")}`;
  return z
    .object(shape)
    .partial()
    .refine((value) => Object.keys(value).length === 1, hint);
}

const inValue = <Shape extends Record<string, z.ZodType>>(shape: Shape) => z.object({ value: z.object(shape) });

const holdsCreated = z.object({ createdEvent: created });

const transactionEvent = oneOf({
  CreatedEvent: created,
  ArchivedEvent: z.object(contract),
  ExercisedEvent: z.object({ ...contract, consuming: z.boolean() }),
});

const stamp = { offset, updateId: z.string(), recordTime: ledgerTime };

const update = oneOf({
  Transaction: inValue({ ...stamp, effectiveAt: ledgerTime, events: z.array(transactionEvent) }),
  Reassignment: inValue({
    ...stamp,
    events: z.array(oneOf({ JsAssignmentEvent: holdsCreated, JsUnassignedEvent: z.object({}) })),
  }),
  OffsetCheckpoint: inValue({ offset }),
  TopologyTransaction: inValue({ offset }),
});

export interface Update {
  offset: number;
  /** Null for an element that only marks an offset. */
  updateId: string | null;
  recordTime: string | null;
  /** Ledger time, which is what a contract's own `createdAt` is in. */
  effectiveAt: string | null;
  events: ContractEvent[];
}

function toUpdate({
  Transaction,
  Reassignment,
  OffsetCheckpoint,
  TopologyTransaction,
}: z.output<typeof update>): Update {
  if (Transaction) {
    const events = Transaction.value.events.flatMap(
      ({ CreatedEvent, ArchivedEvent, ExercisedEvent }) =>
        CreatedEvent ?? ArchivedEvent ?? (ExercisedEvent?.consuming ? ExercisedEvent : []),
    );
    return { ...Transaction.value, events };
  }
  if (Reassignment) {
    // A contract keeps its id as it moves, so an unassignment is no archive, and an assignment may bring a new one.
    const events = Reassignment.value.events.flatMap(({ JsAssignmentEvent }) => JsAssignmentEvent?.createdEvent ?? []);
    return { ...Reassignment.value, effectiveAt: null, events };
  }
  const offset = (OffsetCheckpoint ?? TopologyTransaction)?.value.offset as number;
  return { offset, updateId: null, recordTime: null, effectiveAt: null, events: [] };
}

export const updatesSchema = z.compile(z.array(z.object({ update }).transform((element) => toUpdate(element.update))));

export const snapshotEntrySchema = z
  .object({
    streamContinuationToken: z.string().nullish(),
    contractEntry: oneOf({
      JsActiveContract: holdsCreated,
      JsIncompleteUnassigned: holdsCreated,
      JsIncompleteAssigned: z.object({ assignedEvent: holdsCreated }),
      JsEmpty: z.object({}),
    }),
  })
  .transform(({ streamContinuationToken, contractEntry: entry }) => ({
    token: streamContinuationToken,
    contract: (entry.JsActiveContract ?? entry.JsIncompleteUnassigned ?? entry.JsIncompleteAssigned?.assignedEvent)
      ?.createdEvent,
  }));

// A zero may be left out, but an object of other fields is some other server's reply.
export const ledgerEndSchema = z.union([z.object({ offset }), z.strictObject({}).transform(() => ({ offset: 0 }))]);

export const prunedSchema = z.union([
  z.object({ participantPrunedUpToInclusive: offset }),
  z
    .strictObject({ allDivulgedContractsPrunedUpToInclusive: offset.optional() })
    .transform(() => ({ participantPrunedUpToInclusive: 0 })),
]);

export const synchronizersSchema = z.object({ connectedSynchronizers: z.array(z.unknown()) });

export const participantIdSchema = z.object({ participantId: z.string().min(1) });
