// Reads behind the cursor: for an added filter, a repair or a check.
import { contains, intersect, type Range } from "../../../core/ranges.ts";
import { nowSeconds } from "../../../core/time.ts";
import { BranchChangedError } from "../../../sync/stream/errors.ts";
import type { RpcClient } from "../rpc/client.ts";
import type { Endpoint } from "../rpc/endpoint.ts";
import { isOnChain } from "./ancestor.ts";
import type { ChildTracker } from "./child-tracker.ts";
import { announcements, type Child, withoutChildren } from "./children.ts";
import type { Bounded, Filter } from "./filters.ts";
import type { EventsPage } from "./follower.ts";
import { ReadAhead } from "./read-ahead.ts";
import type { EventsState, EventsStep, ReadVia } from "./state.ts";

export class HistoryReader {
  readonly #rpc: RpcClient;
  readonly #filters: readonly Filter[];
  readonly #children: ChildTracker;
  readonly #usual = new ReadAhead();
  readonly #checks = new ReadAhead();

  constructor(rpc: RpcClient, filters: readonly Filter[], children: ChildTracker) {
    this.#rpc = rpc;
    this.#filters = filters;
    this.#children = children;
  }

  forget(): void {
    this.#usual.clear();
  }

  /** Reads the first blocks of the range in the way that is given, or else as the repairs of those blocks say. */
  async read(
    [from, until]: Range,
    step: EventsStep,
    filters: readonly Bounded[],
    given?: ReadVia,
  ): Promise<EventsPage> {
    const { state, budget } = step;
    const repairs = given ? [] : state.repairs.filter(({ range }) => intersect([range], [[from, until]]).length > 0);
    const repair = repairs.find(({ range }) => contains([range], from));
    const edges = repairs.flatMap(({ range }) => range).filter((edge) => edge > from);
    const via = given ?? repair;
    const named = this.#rpc.endpoints.filter(({ name }) => name === via?.endpoint);

    const finalized = state.finalized ?? -1;
    const isFinal = from <= finalized;
    const to = Math.min(until, ...edges, isFinal ? finalized + 1 : until) - 1;
    const { children } = await this.#children.known(step);
    const ranges = via ? this.#checks : this.#usual;
    const doubtful: Child[] = [];
    const { logs, last, endpoint } = await ranges.next(
      named.length > 0 ? this.#rpc.via(...named) : this.#rpc,
      {
        from,
        to,
        filters,
        children,
        isFinal,
        receipts: via?.receipts,
        onNewChildren: (added) => {
          this.#children.noteLate(added);
          if (added.length === 0 || (isFinal && !given)) return;
          // A check may ask a node that is wrong, and recent blocks may be of another branch. Only stored children stay.
          this.#children.forget();
          for (const child of added) doubtful.push(child);
        },
      },
      budget,
      isFinal && !via,
    );
    if (last.block < from) throw new Error(`No node's log index has reached block ${from}.`);
    // The checks make sure of the branch for themselves.
    if (!given) {
      await ranges.afford(this.#confirmBranch(endpoint, state));
      const unannounced = withoutChildren(doubtful, announcements(this.#filters, logs));
      if (unannounced.some(({ block }) => block <= last.block)) {
        throw new BranchChangedError(`Blocks ${from} to ${last.block} were read with the children of another branch.`);
      }
    }
    return { events: logs, cursor: last.block, head: state.head ?? last.block, liveAt: nowSeconds() };
  }

  /**
   * Logs that join the stored ones must be of their branch, or the newest would vouch for those of a replaced block.
   */
  async #confirmBranch(endpoint: Endpoint, { cursor, hash }: EventsState): Promise<void> {
    if (hash === null || (await isOnChain(this.#rpc.via(endpoint), { block: cursor, hash }))) return;
    throw new BranchChangedError(`Block ${cursor} was replaced while earlier blocks were being read.`);
  }
}
