import { sortedIndexBy } from "es-toolkit/compat";
import type { WebSocket } from "ws";
import type { activeContractsRequest, updatesRequest } from "../../chains/canton/wire.ts";
import { type HttpReply, jsonReply, textReply } from "../kind.ts";
import { type Contract, type LedgerUpdate, OPERATOR, type SimulatedLedger, SYNCHRONIZER } from "./ledger.ts";
import { isReassignment, Refusal, snapshotEntry, updateElement } from "./ledger-json.ts";
import { CREDENTIALS, type ExchangeOptions } from "./options.ts";

type UpdatesRequest = ReturnType<typeof updatesRequest>;
type SnapshotRequest = ReturnType<typeof activeContractsRequest>;

const PACKAGES = ["#exchange", "#custody"];

function filterOf({ filtersByParty }: SnapshotRequest["eventFormat"]): (contract: Contract) => boolean {
  const filters = filtersByParty[OPERATOR]?.cumulative;
  if (!filters || Object.keys(filtersByParty).length > 1) throw new Refusal("PERMISSION_DENIED");
  const ids = filters.map(({ identifierFilter }) => identifierFilter.TemplateFilter.value.templateId);
  if (!ids.every((id) => id.startsWith("#"))) throw new Refusal("INVALID_FIELD");
  if (!ids.every((id) => PACKAGES.includes(id.split(":")[0] as string))) throw new Refusal("PACKAGE_NAMES_NOT_FOUND");
  return ({ template }) => ids.length === 0 || ids.includes(template);
}

/** The part of the JSON Ledger API v2 that an indexer uses, and an OAuth provider for it. */
export class SimulatedParticipant {
  readonly #ledger: SimulatedLedger;
  readonly #options: () => ExchangeOptions;
  readonly #issued = new Set<string>();

  constructor(ledger: SimulatedLedger, options: () => ExchangeOptions) {
    this.#ledger = ledger;
    this.#options = options;
  }

  revokeTokens(): void {
    this.#issued.clear();
  }

  grant(form: URLSearchParams): HttpReply {
    const { clientId, clientSecret } = CREDENTIALS;
    const expected = { grant_type: "client_credentials", client_id: clientId, client_secret: clientSecret };
    if (Object.entries(expected).some(([name, value]) => form.get(name) !== value)) {
      return jsonReply(401, { error: "invalid_client" });
    }
    const token = crypto.randomUUID();
    this.#issued.add(token);
    return jsonReply(200, {
      access_token: token,
      token_type: "Bearer",
      expires_in: this.#options().tokenSeconds ?? 300,
    });
  }

  answer({ pathname, searchParams }: URL, token: string | undefined, body: string): HttpReply {
    const { end, prunedUpTo } = this.#ledger;
    const limit = Number(searchParams.get("limit") ?? Number.POSITIVE_INFINITY);
    try {
      this.#authorize(token);
      switch (pathname) {
        case "/v2/state/ledger-end":
          return jsonReply(200, { offset: end });
        case "/v2/state/latest-pruned-offsets":
          return jsonReply(200, {
            participantPrunedUpToInclusive: prunedUpTo,
            allDivulgedContractsPrunedUpToInclusive: 0,
          });
        case "/v2/parties/participant-id": {
          const { participantId = "participant::1220aa", idStatus } = this.#options();
          return idStatus ? textReply(idStatus, "") : jsonReply(200, { participantId });
        }
        case "/v2/state/connected-synchronizers": {
          const { synchronizersStatus } = this.#options();
          if (synchronizersStatus) return textReply(synchronizersStatus, "");
          const global = {
            synchronizerAlias: "global",
            synchronizerId: SYNCHRONIZER,
            permission: "PARTICIPANT_PERMISSION_SUBMISSION",
          };
          return jsonReply(200, { connectedSynchronizers: this.#options().cutOff ? [] : [global] });
        }
        case "/v2/updates": {
          const request: UpdatesRequest = JSON.parse(body);
          const tooWide = request.endInclusive - request.beginExclusive > (this.#options().widestSpan ?? end);
          return tooWide
            ? textReply(503, "The server was not able to produce a timely response.")
            : this.#list(this.#updates(request), limit);
        }
        case "/v2/state/active-contracts":
          return this.#list(this.#snapshot(JSON.parse(body)), limit);
        default:
          return textReply(404, "The requested resource could not be found.");
      }
    } catch (error) {
      return error instanceof Refusal ? jsonReply(error.status, error.body) : textReply(400, "Invalid value for: body");
    }
  }

  /** The active contracts, one to a frame and with no cap. */
  stream(socket: WebSocket, token: string | undefined): void {
    socket.on("error", () => socket.terminate());
    socket.once("message", (request) => {
      const { socketFault } = this.#options();
      try {
        this.#authorize(token);
        for (const entry of this.#snapshot(JSON.parse(String(request)))) {
          if (socketFault === "drop") return socket.send(JSON.stringify(entry), () => socket.terminate());
          socket.send(JSON.stringify(entry));
          if (socketFault) throw new Refusal("ACCESS_TOKEN_EXPIRED");
        }
      } catch (error) {
        socket.send(JSON.stringify((error as Refusal).body));
      }
      socket.close(1000);
    });
  }

  #authorize(token = ""): void {
    if (token !== CREDENTIALS.cantonToken && !this.#issued.has(token)) throw new Refusal("UNAUTHENTICATED");
  }

  #checkOffsets(begin: number, end: number, verbose: boolean): void {
    const { prunedUpTo } = this.#ledger;
    if (verbose) throw new Refusal("INVALID_ARGUMENT");
    if (Math.max(begin, end) > this.#ledger.end) throw new Refusal("OFFSET_AFTER_LEDGER_END");
    if (end < begin) throw new Refusal("OFFSET_OUT_OF_RANGE");
    if (begin < prunedUpTo)
      throw new Refusal("PARTICIPANT_PRUNED_DATA_ACCESSED", { earliest_offset: String(prunedUpTo) });
  }

  #list(elements: Generator<object>, limit: number): HttpReply {
    const { elementCap = 200 } = this.#options();
    const gathered = elements.take(Math.min(limit, elementCap + 1)).toArray();
    if (gathered.length > elementCap) throw new Refusal("JSON_API_MAXIMUM_LIST_ELEMENTS_NUMBER_REACHED");
    return jsonReply(200, gathered);
  }

  *#updates({ beginExclusive, endInclusive, verbose, updateFormat }: UpdatesRequest): Generator<object> {
    if (!(endInclusive > 0)) throw new Refusal("NON_POSITIVE_OFFSET");
    this.#checkOffsets(beginExclusive, endInclusive, verbose);
    const { version, repeats } = this.#options();
    const { includeTransactions, includeReassignments } = updateFormat;
    const inTransactions = filterOf(includeTransactions.eventFormat);
    const inReassignments = includeReassignments ? filterOf(includeReassignments) : () => false;

    const { updates } = this.#ledger;
    const first = sortedIndexBy(updates, { offset: beginExclusive + 1 } as LedgerUpdate, ({ offset }) => offset);
    for (let index = Math.max(0, first - (repeats ? 2 : 0)); index < updates.length; index++) {
      const update = updates[index] as LedgerUpdate;
      if (update.offset > endInclusive) return;
      const wanted = isReassignment(update) ? inReassignments : inTransactions;
      const events = update.events.filter(([, contract]) => wanted(contract));
      if (events.length === 0) continue;
      yield updateElement({ ...update, events }, version);
      if (repeats && index === first) yield updateElement({ ...update, events }, version);
    }
  }

  *#snapshot({
    activeAtOffset,
    verbose,
    eventFormat,
    streamContinuationToken = "",
  }: SnapshotRequest): Generator<object> {
    this.#checkOffsets(activeAtOffset, activeAtOffset, verbose);
    const active = this.#ledger.activeAt(activeAtOffset).filter(filterOf(eventFormat));
    if (this.#options().repeats) active.push(...active.filter(({ unassignedAt }) => unassignedAt));
    for (let place = Number(atob(streamContinuationToken)); place < active.length; place++) {
      yield snapshotEntry(active[place] as Contract, place, this.#options().version);
    }
  }
}
