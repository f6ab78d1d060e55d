import { omitBy } from "es-toolkit";
import { randomHex } from "../random.ts";
import { type Contract, type LedgerUpdate, OPERATOR, REASSIGNMENT, SYNCHRONIZER } from "./ledger.ts";
import type { ExchangeOptions } from "./options.ts";

// The ledger as the JSON API writes it, with the nulls and empty strings of a real node.

type Version = ExchangeOptions["version"];

function naming({ contractId, template }: Contract, packageId: string, offset: number, nodeId: number) {
  const [packageName, ...entity] = template.slice(1).split(":");
  return {
    offset,
    nodeId,
    contractId,
    templateId: [packageId, ...entity].join(":"),
    packageName,
    witnessParties: [OPERATOR],
  };
}

function createdEvent(contract: Contract, version: Version, offset = contract.createdOffset, nodeId = 0) {
  return {
    ...naming(contract, contract.packageId, offset, nodeId),
    createArgument: version === "3.4" ? contract.payload : omitBy(contract.payload, (value) => value === null),
    createdAt: contract.createdAt,
    representativePackageId: contract.packageId,
    acsDelta: true,
    contractKey: null,
    createdEventBlob: "",
    interfaceViews: [],
    signatories: [OPERATOR],
    observers: [],
  };
}

const reassignment = (offset: number) => ({ ...REASSIGNMENT, reassignmentId: `00${randomHex(offset, 32)}` });

const unassignedEvent = (contract: Contract, offset: number) => ({
  ...naming(contract, contract.packageId, offset, 0),
  ...reassignment(offset),
});

export function updateElement({ offset, time, packageId, events }: LedgerUpdate, version: Version) {
  const written = events.map(([kind, contract], nodeId) => {
    const created = () => createdEvent(contract, version, offset, nodeId);
    if (kind === "created") return { CreatedEvent: created() };
    if (kind === "assigned") return { JsAssignmentEvent: { ...reassignment(offset), createdEvent: created() } };
    if (kind === "unassigned") return { JsUnassignedEvent: { value: unassignedEvent(contract, offset) } };
    return { ArchivedEvent: { ...naming(contract, packageId, offset, nodeId), implementedInterfaces: [] } };
  });
  const ids = { updateId: `1220${randomHex(offset, 32)}`, commandId: "", workflowId: "", synchronizerId: SYNCHRONIZER };
  const value = { ...ids, offset, recordTime: time, traceContext: null, events: written };
  if (isReassignment({ events })) return { update: { Reassignment: { value } } };
  return { update: { Transaction: { value: { ...value, effectiveAt: time, externalTransactionHash: null } } } };
}

export const isReassignment = ({ events }: Pick<LedgerUpdate, "events">): boolean =>
  !!events[0]?.[0].endsWith("assigned");

export function snapshotEntry(contract: Contract, place: number, version: Version) {
  const held = { createdEvent: createdEvent(contract, version) };
  const contractEntry = contract.unassignedAt
    ? { JsIncompleteUnassigned: { ...held, unassignedEvent: unassignedEvent(contract, contract.unassignedAt) } }
    : { JsActiveContract: { ...held, synchronizerId: SYNCHRONIZER, reassignmentCounter: 0 } };
  return {
    workflowId: "",
    contractEntry,
    ...(version !== "3.4" && { streamContinuationToken: btoa(String(place + 1)) }),
  };
}

/** HTTP status, error category and gRPC code. */
const ERRORS = {
  PARTICIPANT_PRUNED_DATA_ACCESSED: [400, 9, 9],
  OFFSET_AFTER_LEDGER_END: [400, 12, 11],
  OFFSET_OUT_OF_RANGE: [400, 9, 9],
  NON_POSITIVE_OFFSET: [400, 8, 3],
  INVALID_ARGUMENT: [400, 8, 3],
  INVALID_FIELD: [400, 8, 3],
  PACKAGE_NAMES_NOT_FOUND: [404, 11, 5],
  JSON_API_MAXIMUM_LIST_ELEMENTS_NUMBER_REACHED: [413, 2, 10],
  ACCESS_TOKEN_EXPIRED: [409, 2, 10],
  UNAUTHENTICATED: [401, -1, 16],
  PERMISSION_DENIED: [403, -1, 7],
} as const;

export class Refusal extends Error {
  readonly status: number;
  readonly body: object;

  constructor(name: keyof typeof ERRORS, context: Record<string, string> = {}) {
    super(name);
    const [status, errorCategory, grpcCodeValue] = ERRORS[name];
    const unset = { correlationId: null, traceId: null, resources: [], retryInfo: null, definiteAnswer: null };
    const code = errorCategory < 0 ? "NA" : name;
    this.status = status;
    this.body = { code, cause: `${name} for ${OPERATOR}`, context, errorCategory, grpcCodeValue, ...unset };
  }
}
